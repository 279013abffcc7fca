//! Changes one field of a protobuf message and keeps the lengths around it right. Changed bytes seldom decode.

use fastrand::Rng;

const DEEPEST: usize = 12;
const AWKWARD: [i64; 14] = [0, 1, 2, 3, 17, -1, -2, -5, 1 << 16, 1 << 31, 1 << 40, 1 << 62, i64::MAX, i64::MIN];
const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

#[derive(Clone)]
struct Field {
    key: u64,
    /// A varint is kept in its encoding.
    bytes: Vec<u8>,
}

/// `change_bytes` is for fields that are no messages, such as names and raw data.
pub fn mutate(message: &[u8], random: &mut Rng, change_bytes: &mut dyn FnMut(&mut Vec<u8>)) -> Option<Vec<u8>> {
    let mut everywhere = Vec::new();
    collect(message, &mut Vec::new(), &mut Vec::new(), &mut everywhere);
    let chosen = random.choice(&everywhere)?;
    // Another field of the same kind gives a name, an attribute or a node that makes sense somewhere.
    let alike = Vec::from_iter(everywhere.iter().filter(|other| other.keys.last() == chosen.keys.last()));
    let donor = random.choice(alike)?.field.clone();
    edit(message, &chosen.positions, &mut |fields, at| match random.u8(..12) {
        0 => drop(fields.remove(at)),
        1 => fields.insert(at, donor.clone()),
        2 => fields[at] = donor.clone(),
        _ => change(&mut fields[at], random, change_bytes),
    })
}

fn change(field: &mut Field, random: &mut Rng, change_bytes: &mut dyn FnMut(&mut Vec<u8>)) {
    let number = if random.bool() { random.i64(-2..24) } else { AWKWARD[random.usize(..AWKWARD.len())] };
    let (length, bytes) = (field.bytes.len(), &mut field.bytes);
    match field.key & 7 {
        VARINT => *bytes = varint(number as u64),
        DELIMITED if length >= 8 && length.is_multiple_of(8) && random.bool() => {
            bytes[8 * random.usize(..length / 8)..][..8].copy_from_slice(&number.to_le_bytes());
        }
        DELIMITED => change_bytes(bytes),
        _ => {
            let floats = [number as f32, f32::NAN, f32::INFINITY, 1e-30, 0.5];
            bytes[..4].copy_from_slice(&floats[random.usize(..floats.len())].to_le_bytes());
        }
    }
}

struct Place {
    positions: Vec<usize>,
    keys: Vec<u64>,
    field: Field,
}

fn collect(message: &[u8], positions: &mut Vec<usize>, keys: &mut Vec<u64>, places: &mut Vec<Place>) {
    for (position, field) in decode(message).unwrap_or_default().into_iter().enumerate() {
        positions.push(position);
        keys.push(field.key);
        if field.key & 7 == DELIMITED && positions.len() < DEEPEST {
            collect(&field.bytes, positions, keys, places);
        }
        places.push(Place { positions: positions.clone(), keys: keys.clone(), field });
        positions.pop();
        keys.pop();
    }
}

fn edit(message: &[u8], path: &[usize], change: &mut dyn FnMut(&mut Vec<Field>, usize)) -> Option<Vec<u8>> {
    let mut fields = decode(message)?;
    match *path {
        [at] => change(&mut fields, at),
        _ => fields[path[0]].bytes = edit(&fields[path[0]].bytes, &path[1..], change)?,
    }
    let encode = |field: Field| {
        let length = if field.key & 7 == DELIMITED { varint(field.bytes.len() as u64) } else { Vec::new() };
        [varint(field.key), length, field.bytes].concat()
    };
    Some(fields.into_iter().flat_map(encode).collect())
}

fn decode(mut rest: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let key = take_varint(&mut rest)?;
        let bytes = match key & 7 {
            VARINT => varint(take_varint(&mut rest)?),
            DELIMITED => {
                let length = take_varint(&mut rest)?.try_into().ok()?;
                rest.split_off(..length)?.to_vec()
            }
            5 => rest.split_off(..4)?.to_vec(),
            _ => return None,
        };
        fields.push(Field { key, bytes });
    }
    Some(fields)
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(rest.split_off(..=last)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
