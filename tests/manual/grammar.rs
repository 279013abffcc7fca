//! Reads a module with nothing but the grammar in the manual.

use std::collections::HashMap;

use fuselift::{ExportOptions, FeatureSet, Module, parse};

const FUNCTION: &str = "func f(x: f32[n], s: i64[1] = [trips]) -> (y, z) {
  require n % 2 == 0
  y = for i < max(trips, 1) with v = x { yield v + f32([2]) }
  sizes [peak] = argmax(x)
  z = if peak > 0 { yield x[peak:] } else { yield x }
}";

pub fn describes_a_module(grammar: &str) {
    let options = ExportOptions::new().target(FeatureSet::BASELINE).variants(1);
    let module = Module::serialize(parse(FUNCTION).unwrap().functions(), &options).unwrap();
    let length = u64::from_le_bytes(module[24..32].try_into().unwrap()) as usize;
    let (structure, data) = (&module[32..][..length], &module[(32 + length).next_multiple_of(64)..]);

    let mut reader = Reader { rules: rules(grammar), rest: structure, pieces: Vec::new() };
    reader.read_all("structure");
    let [.., (start, length), _code] = reader.pieces[..] else { panic!("the module has no target") };
    reader.rest = &data[start..][..length];
    reader.read_all("table");
}

/// The right side of each rule, without its labels and its remarks in parentheses.
fn rules(grammar: &str) -> HashMap<&str, String> {
    let (mut rules, mut name) = (HashMap::<_, String>::new(), "");
    for mut line in grammar.lines() {
        if let Some((left, right)) = line.split_once(" = ") {
            (name, line) = (left.trim(), right);
        }
        let spaced = String::from_iter(line.split(['(', ')']).step_by(2)).replace('[', " [ ").replace(']', " ] ");
        let words = spaced.split_whitespace().map(|word| word.rsplit(':').next().unwrap());
        rules.entry(name).or_default().extend(words.flat_map(|word| [word, " "]));
    }
    rules
}

struct Reader<'a> {
    rules: HashMap<&'a str, String>,
    rest: &'a [u8],
    /// The start and the length of each `bytes` so far.
    pieces: Vec<(usize, usize)>,
}

impl Reader<'_> {
    fn read_all(&mut self, rule: &str) {
        self.word(rule);
        assert!(self.rest.is_empty(), "the {rule} is longer than its grammar says");
    }

    /// Of several alternatives, a number chooses the one that starts with it, or else the one that starts with none.
    fn alternatives(&mut self, words: &[&str]) {
        let mut depth = 0;
        let alternatives = Vec::from_iter(words.split(|&word| {
            depth += nesting(word);
            depth == 0 && word == "|"
        }));
        if alternatives.len() == 1 {
            return self.sequence(words);
        }
        let number = self.number();
        match alternatives.iter().find(|own| own[0].parse() == Ok(number)) {
            Some(chosen) => self.sequence(&chosen[1..]),
            None => assert!(alternatives.iter().any(|own| own[0].parse::<u8>().is_err()), "{words:?} has no {number}"),
        }
    }

    fn sequence(&mut self, mut words: &[&str]) {
        while !words.is_empty() {
            let mut depth = 0;
            let closes = |word: &&str| {
                depth += nesting(word);
                depth == 0
            };
            let (item, rest) = words.split_at(words.iter().position(closes).unwrap() + 1);
            match item {
                ["[", inner @ .., "]"] => (0..self.number()).for_each(|_| self.alternatives(inner)),
                _ => self.word(item[0]),
            }
            words = rest;
        }
    }

    fn word(&mut self, word: &str) {
        if let Some(optional) = word.strip_suffix('?') {
            (0..self.number()).for_each(|_| self.word(optional));
        } else if let Some(rule) = self.rules.get(word).cloned() {
            self.alternatives(&Vec::from_iter(rule.split_whitespace()));
        } else if word == "text" || word == "dtype" {
            let length = self.number();
            assert!(str::from_utf8(self.rest.split_off(..length).unwrap()).is_ok());
        } else if word == "bytes" {
            let piece = (self.number(), self.number());
            self.pieces.push(piece);
        } else {
            self.number();
        }
    }

    fn number(&mut self) -> usize {
        let length = self.rest.iter().position(|&byte| byte < 0x80).expect("the grammar goes on after the bytes") + 1;
        self.rest.split_off(..length).unwrap().iter().rfold(0, |high, &byte| high << 7 | usize::from(byte & 0x7f))
    }
}

fn nesting(word: &str) -> i32 {
    i32::from(word == "[") - i32::from(word == "]")
}
