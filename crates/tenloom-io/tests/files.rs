//! Files built byte by byte from the formats' descriptions, sound and damaged.

use std::io::{Cursor, Write};
use std::path::PathBuf;

use tempfile::TempDir;
use tenloom_io::{ArrayFile, Format, Problem, load, load_all, save, save_all};
use tenloom_tensor::{Complex64, DType, Tensor, bf16};
use zip::write::{SimpleFileOptions, ZipWriter};

fn file_of(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    std::fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn old_and_hand_written_headers_are_read() {
    for header in [
        "{'descr': '>i2', 'fortran_order': False, 'shape': (2L,), }      \n",
        "{\"shape\":[2],u'fortran_order':True,'descr':'>i2','extra':None}",
    ] {
        let (_folder, path) = file_of(&npy(header, &[0, 1, 1, 0]));
        assert_eq!(load(path).unwrap().to_vec::<i16>().unwrap(), [1, 256]);
    }
    let (_folder, path) =
        file_of(&npy("{'descr':'|b1','fortran_order':False,'shape':(3,)}", &[0, 1, 255]));
    assert_eq!(load(path).unwrap().to_vec::<bool>().unwrap(), [false, true, true]);
}

#[test]
fn the_first_of_two_members_with_one_name_is_read() {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (member, value) in [("a", 1), ("a.npy", 2)] {
        let array = npy("{'descr':'|u1','fortran_order':False,'shape':(1,)}", &[value]);
        archive.start_file(member, SimpleFileOptions::DEFAULT).unwrap();
        archive.write_all(&array).unwrap();
    }
    let (_folder, path) = file_of(archive.finish().unwrap().get_ref());
    assert_eq!(ArrayFile::open(path).unwrap().read("a").unwrap().to_vec::<u8>().unwrap(), [1]);
}

#[test]
fn too_many_safetensors_are_neither_read_nor_written() {
    let names = Vec::from_iter((0..=1 << 19).map(|number| number.to_string()));
    let entry = |name| format!(r#""{name}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}"#);
    let header = format!("{{{}}}", Vec::from_iter(names.iter().map(entry)).join(","));
    let (_folder, path) = file_of(&safetensors(&header, &[]));
    let empty = Tensor::zeros(DType::U8, &[0]).unwrap();
    let arrays = Vec::from_iter(names.iter().map(|name| (name.as_str(), &empty)));
    for outcome in [ArrayFile::open(&path).map(drop), save_all(&path, &arrays, Format::Safetensors)]
    {
        assert!(outcome.unwrap_err().to_string().contains("more than 524288 arrays"));
    }
}

#[test]
fn safetensors_come_in_the_order_of_their_data() {
    let header = r#"{"a":{"dtype":"BF16","shape":[1],"data_offsets":[2,4]},"__metadata__":{"k":"v"},
        "b":{"dtype":"U8","shape":[],"data_offsets":[0,1]},"c":{"dtype":"F8_E5M2","shape":[1],"data_offsets":[1,2]}}"#;
    let (_folder, path) = file_of(&safetensors(header, &[7, 0, 0xc0, 0x3f]));
    let mut file = ArrayFile::open(path).unwrap();
    assert_eq!(file.names(), ["b", "c", "a"]);
    assert!(
        file.read("c").unwrap_err().to_string().contains("narrow float arrays are not supported")
    );
    assert_eq!(file.entry("a").unwrap().dtype, DType::BF16);
    assert_eq!(file.read("a").unwrap().to_vec::<bf16>().unwrap(), [bf16::from_f32(1.5)]);
    assert!(matches!(*file.read("d").unwrap_err().problem, Problem::NoSuchArray { .. }));
}

#[test]
fn written_safetensors_are_aligned_and_keep_their_order() {
    let kinds = [
        (DType::U8, 3),
        (DType::F64, 0),
        (DType::F16, 1),
        (DType::F64, 2),
        (DType::U8, 0),
        (DType::F32, 1),
    ];
    let tensors = kinds.map(|(dtype, length)| Tensor::zeros(dtype, &[length]).unwrap());
    let mut arrays = Vec::from_iter(["z", "y", "\"", "w", "b", "a"].into_iter().zip(&tensors));
    let (_folder, path) = file_of(&[]);
    for turn in 0..=arrays.len() {
        arrays.rotate_left(1);
        if turn == arrays.len() {
            arrays.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
        }
        save_all(&path, &arrays, Format::Safetensors).unwrap();
        let bytes = std::fs::read(&path).unwrap();
        let start = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        let header: serde_json::Value = serde_json::from_slice(&bytes[8..start]).unwrap();
        for (name, tensor) in &arrays {
            let offset = header[name]["data_offsets"][0].as_u64().unwrap() as usize;
            assert_eq!((start + offset) % tensor.dtype().size(), 0, "{header}");
        }
        let names = arrays.iter().map(|(name, _)| name);
        assert!(load_all(&path).unwrap().iter().map(|(name, _)| name).eq(names), "{header}");
    }
}

#[test]
fn a_second_array_in_an_archives_member_is_reported() {
    let array = npy("{'descr':'|u1','fortran_order':False,'shape':(1,)}", &[1]);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("a.npy", SimpleFileOptions::DEFAULT).unwrap();
    archive.write_all(&array.repeat(2)).unwrap();
    let (_folder, path) = file_of(archive.finish().unwrap().get_ref());
    let problem = *load(path).unwrap_err().problem;
    assert!(matches!(problem, Problem::TrailingData { bytes } if bytes == array.len() as u64));
}

#[test]
fn damage_is_named() {
    let with = |descr: &str, shape: &str| {
        npy(&format!("{{'descr':{descr},'fortran_order':False,'shape':{shape}}}"), &[0; 8])
    };
    let tensor =
        |fields: &str| safetensors(&format!(r#"{{"x":{{"dtype":"F32",{fields}}}}}"#), &[0; 8]);
    let empty = r#""x":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}"#;
    let rows = [
        (b"".to_vec(), "not a .npy, .npz or safetensors file"),
        (b"1.0, 2.0, 3.0\n".to_vec(), "not a .npy, .npz or safetensors file"),
        (b"\x93NUMPY\x04\x00\0\0".to_vec(), "version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "the header takes 4294967307 bytes"),
        (b"PK\x03\x04 and no more".to_vec(), "the zip archive is damaged"),
        (
            with("'<f8'", "(1000000000000,)"),
            "the array takes 8000000000000 bytes, but at most 8 are there",
        ),
        (with("'<f8'", "(4294967296, 4294967296)"), "4294967296"),
        (with("'<i2'", "(3,)"), "2 more byte(s) follow the array"),
        (with("'<f8'", "(-1,)"), "'shape' must be a tuple of sizes"),
        (with("'<f16'", "()"), "long double arrays are not supported"),
        (with("'<f8", "()"), "the header is malformed"),
        (with(&"[".repeat(10_000), "()"), "less nesting"),
        (tensor(r#""shape":[9],"data_offsets":[0,36]"#), "the data takes 36 bytes"),
        (tensor(r#""shape":[1000000000000],"data_offsets":[0,8]"#), "but its offsets span 8"),
        (tensor(r#""shape":2,"data_offsets":[0,8]"#), "\"shape\" of \"x\" must be a list of sizes"),
        (tensor(&format!(r#""shape":[{}1]"#, "1,".repeat(1 << 19))), "more than 1048576 bytes"),
        (with("'<f8'", &format!("({})", "1,".repeat(4097))), "4097 axes"),
        (safetensors(&format!("{{{empty},{empty}}}"), &[]), "two arrays are named \"x\""),
    ];
    for (bytes, expected) in rows {
        let (_folder, path) = file_of(&bytes);
        let message = load(&path).unwrap_err().to_string();
        assert!(
            message.starts_with(path.to_str().unwrap()) && message.contains(expected),
            "{message}"
        );
    }
}

const FORMATS: [Format; 4] = [Format::Npy, Format::Npz, Format::NpzCompressed, Format::Safetensors];

#[test]
fn a_file_that_is_cut_short_or_altered_never_panics() {
    let x = Tensor::from_vec(&[2, 2], vec![1_f32, 2.0, 3.0, 4.0]).unwrap();
    for format in FORMATS {
        let (_folder, path) = file_of(&[]);
        save_all(&path, &[("x", &x)], format).unwrap();
        let whole = std::fs::read(&path).unwrap();
        assert_eq!(ArrayFile::open(&path).unwrap().format(), format);
        assert_eq!(load(&path).unwrap().to_vec::<f32>().unwrap(), x.to_vec::<f32>().unwrap());
        for position in 0..whole.len() {
            std::fs::write(&path, &whole[..position]).unwrap();
            assert!(load_all(&path).is_err(), "{format:?} cut at {position}");

            let mut altered = whole.clone();
            altered[position] ^= 0x91;
            std::fs::write(&path, altered).unwrap();
            // Only an archive has a checksum.
            if let (Ok(found), Format::Npz | Format::NpzCompressed) = (load(&path), format) {
                assert_eq!(found.to_vec::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0]);
            }
        }
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let (folder, path) = file_of(b"old");
    let fine = Tensor::from_vec(&[1], vec![1.0]).unwrap();
    let narrow = Tensor::from_vec(&[1], vec![bf16::ONE]).unwrap();
    let wide = Tensor::from_vec(&[1], vec![Complex64::ONE]).unwrap();
    assert!(save(&path, &narrow).is_err());
    for format in FORMATS {
        assert!(save_all(&path, &[("a", &fine), ("b", &narrow), ("c", &wide)], format).is_err());
        assert!(save_all(&path, &[("a", &fine), ("a", &fine)], format).is_err());
    }
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
