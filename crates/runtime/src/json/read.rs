//! Fills maps from a JSON document.

use bpfv_btf::TypeId;

use super::text::{Document, Json};
use super::{Form, encode, known_type};
use crate::{Errno, Error, Map, ProgramSlot, Runtime, Update};

/// Puts a document's entries in the maps that it names, and returns the programs that it asks for.
///
/// After an error the maps hold the entries before it.
pub fn load(runtime: &Runtime, document: &str) -> Result<Vec<ProgramSlot>, Error> {
    let mut reader = Reader { runtime, programs: Vec::new() };
    for (name, contents) in Json::parse(&Document::new(document))?.object("an object of maps")? {
        reader.contents(&reader.map(&name, contents)?, contents)?;
    }
    Ok(reader.programs)
}

struct Reader<'a> {
    runtime: &'a Runtime,
    programs: Vec<ProgramSlot>,
}

fn refusal(map: &Map, json: Json<'_>) -> impl FnOnce(Errno) -> Error {
    move |errno| json.error(Error::map(map.name(), errno))
}

impl Reader<'_> {
    fn map(&self, name: &str, json: Json<'_>) -> Result<Map, Error> {
        self.runtime.map(name).ok_or_else(|| {
            let names: Vec<_> = self.runtime.maps().map(|map| map.name().to_owned()).collect();
            json.error(format!("there is no map '{name}' among: {}", names.join(", ")))
        })
    }

    fn bytes(&self, ty: TypeId, json: Json<'_>, mut bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
        encode::value(known_type(self.runtime.types(), ty), json, &mut bytes).map(|()| bytes)
    }

    fn value(&self, map: &Map, json: Json<'_>) -> Result<Vec<u8>, Error> {
        self.bytes(map.def().btf_value, json, vec![0; map.def().value_size as usize])
    }

    fn contents(&mut self, map: &Map, json: Json<'_>) -> Result<(), Error> {
        if map.def().frozen {
            let cause = "it is frozen: the verifier relies on its contents, so they are set before loading, as with -G";
            return Err(json.error(Error::map(map.name(), cause)));
        }
        match Form::of(map.def(), self.runtime.types()) {
            Form::Variables => {
                let value =
                    self.bytes(map.def().btf_value, json, map.lookup(&[0; 4]).map_err(refusal(map, json))?)?;
                map.update(&[0; 4], &value, Update::Any).map_err(refusal(map, json))
            }
            Form::Values => {
                let push = |item| map.push(&self.value(map, item)?).map_err(refusal(map, item));
                json.list("a list of values")?.into_iter().try_for_each(push)
            }
            form => {
                json.list("a list of entries")?.into_iter().try_for_each(|entry| self.entry(map, form, entry))
            }
        }
    }

    fn entry(&mut self, map: &Map, form: Form, entry: Json<'_>) -> Result<(), Error> {
        const SHAPE: &str = r#"{"key": ..., "value": ...}"#;
        let mut members = entry.object(SHAPE)?;
        members.sort_by(|left, right| left.0.cmp(&right.0));
        let (key, value, is_list) = match &members[..] {
            [(first, key), (second, value)] if first == "key" && second == "value" => (*key, *value, false),
            [(first, key), (second, values)]
                if first == "key" && second == "values" && map.per_cpu_copies().is_some() =>
            {
                (*key, *values, true)
            }
            _ => return Err(entry.expected(SHAPE)),
        };
        let key = self.bytes(map.def().btf_key, key, vec![0; map.def().key_size as usize])?;
        let located = |error| entry.error(error);
        match (form, value.string()) {
            (Form::Programs, name) => {
                let program = name.ok_or_else(|| value.expected("the name of a program"))?;
                let index = super::number_of(&key) as u32;
                if index >= map.def().max_entries {
                    return Err(refusal(map, entry)(Errno::E2BIG));
                }
                self.programs.push(ProgramSlot {
                    array: map.clone(),
                    index,
                    program,
                    line: Some(value.line()),
                });
                Ok(())
            }
            (Form::Maps, Some(name)) => map.set_map(&key, &self.map(&name, value)?).map_err(located),
            (Form::Maps, None) => self.contents(&map.create_inner(&key).map_err(located)?, value),
            _ => {
                let value = if is_list { self.copies(map, value) } else { self.value(map, value) }?;
                map.update(&key, &value, Update::Any).map_err(refusal(map, entry))
            }
        }
    }

    fn copies(&self, map: &Map, json: Json<'_>) -> Result<Vec<u8>, Error> {
        let (copies, cpus) = (json.list("a list of values")?, self.runtime.cpus() as usize);
        if copies.len() != cpus {
            return Err(json.error(format!("there are {} values for {cpus} CPUs", copies.len())));
        }
        Ok(copies.into_iter().map(|copy| self.value(map, copy)).collect::<Result<Vec<_>, _>>()?.concat())
    }
}
