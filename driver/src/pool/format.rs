//! The envelope of every file that the driver keeps: JSON with a format number.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    error::{Error, Result},
    sys::Dir,
};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Envelope<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

pub fn save<T: Serialize>(dir: &Dir, name: &str, content: &T) -> Result<()> {
    save_after(dir, name, content, None)
}

pub fn save_after<T: Serialize>(dir: &Dir, name: &str, content: &T, first: Option<&Dir>) -> Result<()> {
    dir.write(name, &encode(content).map_err(|cause| Error::io("encode", dir.path().join(name), cause))?, first)
}

/// Whether the file has exactly the text that [`save`] would write.
pub fn holds<T: Serialize>(dir: &Dir, name: &str, content: &T) -> bool {
    matches!((dir.read(name), encode(content)), (Ok(Some(present)), Ok(wanted)) if present == wanted)
}

fn encode<T: Serialize>(content: &T) -> serde_json::Result<Vec<u8>> {
    serde_json::to_string(&Envelope { format: FORMAT, content }).map(|text| (text + "\n").into())
}

pub fn load<T: DeserializeOwned>(dir: &Dir, name: &str) -> Result<Option<T>> {
    let Some(text) = dir.read(name)? else { return Ok(None) };
    let refused = |why: String| Error::Refused(format!("{} {why}", dir.path().join(name).display()));
    let damaged = |cause| refused(format!("is damaged: {cause}"));
    match serde_json::from_slice::<Header>(&text).map_err(damaged)?.format {
        FORMAT => serde_json::from_slice(&text).map(Some).map_err(damaged),
        other => Err(refused(format!("has format {other}, and this release reads {FORMAT}; upgrade the driver"))),
    }
}
