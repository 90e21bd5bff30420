//! Compiled kernels on disk, which any number of processes can share.
//!
//! A file is named after a hash of its source and its compiler, and ends in a hash of that name and its contents. It is
//! written under another name and then renamed. The cache only saves time, so whatever goes wrong with it is a miss.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;

use etcetera::BaseStrategy;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

const EXTENSION: &str = "kernel";
/// Beyond this, the first write of a process deletes the oldest files.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub(crate) struct DiskCache {
    folder: Option<PathBuf>,
    trimmed: Once,
}

/// What a compiled kernel is filed under.
#[derive(Clone, Copy)]
pub(crate) struct Key(u128);

impl Key {
    pub(crate) fn new(compiler: &str, source: &str) -> Self {
        Self(xxh3_128([compiler, source].join("\0").as_bytes()))
    }

    fn checksum(self, image: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(image, self.0 as u64).to_le_bytes()
    }

    fn file_in(self, folder: &Path) -> PathBuf {
        folder.join(format!("{:032x}.{EXTENSION}", self.0))
    }
}

impl DiskCache {
    pub(crate) fn new(folder: Option<PathBuf>) -> Self {
        let named =
            std::env::var_os("TENLOOM_CUDA_CACHE").filter(|it| !it.is_empty()).map(PathBuf::from);
        let folder = folder.or(named).or_else(|| {
            Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("tenloom").join("cuda"))
        });
        Self { folder, trimmed: Once::new() }
    }

    pub(crate) fn get(&self, key: Key) -> Option<Vec<u8>> {
        let contents = fs::read(key.file_in(self.folder.as_ref()?)).ok()?;
        let (image, checksum) = contents.split_last_chunk()?;
        (*checksum == key.checksum(image)).then(|| image.into())
    }

    pub(crate) fn put(&self, key: Key, image: &[u8]) {
        let write = |folder: &Path| -> io::Result<()> {
            fs::create_dir_all(folder)?;
            self.trimmed.call_once(|| _ = trim(folder, MOST_BYTES));
            // By itself, a temporary file could be read only by its owner.
            let mut file =
                tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
            file.write_all(&[image, &key.checksum(image)].concat())?;
            Ok(file.persist(key.file_in(folder)).map(drop)?)
        };
        if let Some(Err(error)) = self.folder.as_deref().map(write) {
            tracing::warn!(%error, folder = ?self.folder, "a compiled kernel could not be cached");
        }
    }
}

/// Keeps the newest kernels that fit in so many bytes. Other files are left alone.
fn trim(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let is_kernel = |path: &Path| {
        let name = path.file_stem().and_then(|it| it.to_str()).filter(|it| it.len() == 32);
        path.extension() == Some(EXTENSION.as_ref())
            && name.is_some_and(|it| u128::from_str_radix(it, 16).is_ok())
    };
    let describe = |entry: io::Result<fs::DirEntry>| {
        let path = Some(entry.ok()?.path()).filter(|path| is_kernel(path))?;
        let facts = path.metadata().ok()?;
        Some((facts.modified().ok()?, facts.len(), path))
    };
    let (mut files, mut bytes) = (Vec::from_iter(fs::read_dir(folder)?.filter_map(describe)), 0);
    files.sort();
    for (_, length, path) in files.into_iter().rev() {
        bytes += length;
        if bytes > most_bytes {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn only_a_whole_file_under_its_own_name_is_a_hit() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let cache = DiskCache::new(Some(folder.path().into()));
        let [key, other] = ["sm_80", "sm_90"].map(|compiler| Key::new(compiler, "source"));
        cache.put(key, b"image");
        assert_eq!((cache.get(key), cache.get(other)), (Some(b"image".into()), None));

        let (file, whole) = (key.file_in(folder.path()), fs::read(key.file_in(folder.path()))?);
        fs::write(other.file_in(folder.path()), &whole)?;
        assert_eq!(cache.get(other), None);
        for length in 0..whole.len() {
            fs::write(&file, &whole[..length])?;
            assert_eq!(cache.get(key), None);
        }
        Ok(())
    }

    #[test]
    fn readers_see_whole_files_while_others_write() -> io::Result<()> {
        let (folder, key, image) = (tempfile::tempdir()?, Key::new("", ""), vec![7; 1 << 16]);
        let open = || DiskCache::new(Some(folder.path().into()));
        open().put(key, &image);
        let work = || {
            for cache in std::iter::repeat_with(open).take(50) {
                cache.put(key, &image);
                assert_eq!(cache.get(key).as_ref(), Some(&image));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
        assert_eq!(fs::read_dir(folder.path())?.count(), 1);
        Ok(())
    }

    #[test]
    fn trimming_keeps_the_newest_kernels_and_all_other_files() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let mut paths = vec![folder.path().join("notes.kernel")];
        paths.extend((0..3).map(|number| Key(number).file_in(folder.path())));
        for (path, age) in paths.iter().zip([9, 1, 3, 2]) {
            fs::write(path, [0; 10])?;
            fs::File::options()
                .write(true)
                .open(path)?
                .set_modified(SystemTime::now() - Duration::from_secs(age))?;
        }
        trim(folder.path(), 25)?;
        assert_eq!(
            Vec::from_iter(paths.iter().map(|path| path.exists())),
            [true, true, false, true]
        );
        Ok(())
    }
}
