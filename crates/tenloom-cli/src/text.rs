//! Reading programs, networks and paths.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Result, invalid};

/// Reads UTF-8, or the UTF-16 that PowerShell writes, less any byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(decode).map_err(|error| invalid(path, error))?;
    text.ok_or_else(|| invalid(path, "this is not a text file in UTF-8 or UTF-16"))
}

fn decode(mut file: File) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    file.by_ref().take(4096).read_to_end(&mut bytes)?;
    let utf16_unit: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xff, 0xfe, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::from_be_bytes),
        // An array file that was named by mistake may be too large to read.
        _ if bytes.contains(&0) => return Ok(None),
        _ => None,
    };
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..'\u{feff}'.len_utf8());
    }
    file.read_to_end(&mut bytes)?;
    Ok(match utf16_unit {
        Some(unit) => {
            let units = bytes[2..].as_chunks().0.iter().copied().map(unit);
            char::decode_utf16(units).map(|letter| letter.ok()).collect()
        }
        None => String::from_utf8(bytes).ok(),
    })
}
