//! Signatures and size expressions in a module. They serve callers and messages: only the plan runs.

use fuselift_ir::{
    Atom, Constraint, Dim, Input, MAX_RANK, Output, Relation, Result, Signature, Symbol, TensorType, Term,
};

use super::wire::{Reader, Stored, Writer, out_of_range, require};

impl Stored for Signature {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.name).put(&self.inputs).put(&self.outputs).put(&self.constraints);
    }

    fn read(reader: &mut Reader) -> Result<Signature> {
        let mut signature = Signature::default();
        signature.name = reader.read()?;
        signature.inputs = reader.read()?;
        signature.outputs = reader.read()?;
        signature.constraints = reader.read()?;
        Ok(signature)
    }
}

impl Stored for Input {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.name).put(&self.ty).put(&self.host_values);
    }

    fn read(reader: &mut Reader) -> Result<Input> {
        Ok(Input::new(reader.read()?, reader.read()?, reader.read()?))
    }
}

impl Stored for Output {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.name).put(&self.ty);
    }

    fn read(reader: &mut Reader) -> Result<Output> {
        Ok(Output::new(reader.read()?, reader.read()?))
    }
}

impl Stored for TensorType {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.dtype).list(&self.shape);
    }

    fn read(reader: &mut Reader) -> Result<TensorType> {
        let ty = TensorType::new(reader.read()?, reader.read::<Vec<Dim>>()?);
        require(ty.rank() <= MAX_RANK, "a rank").map(|()| ty)
    }
}

impl Stored for Constraint {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.left).put(&(self.relation == Relation::AtMost)).put(&self.right).put(&self.reason);
    }

    fn read(reader: &mut Reader) -> Result<Constraint> {
        let (left, relation) = (reader.read()?, if reader.read()? { Relation::AtMost } else { Relation::Equal });
        Ok(Constraint::new(left, relation, reader.read()?, reader.read()?))
    }
}

/// One of the compiler's own comes back as a named one that prints the same.
impl Stored for Symbol {
    fn write(&self, writer: &mut Writer) {
        writer.text(&self.to_string()).put(&self.is_signed());
    }

    fn read(reader: &mut Reader) -> Result<Symbol> {
        let name = reader.text()?;
        Ok(if reader.read()? { Symbol::value(name) } else { Symbol::size(name) })
    }
}

impl Stored for Dim {
    fn write(&self, writer: &mut Writer) {
        writer.put(&self.constant_term()).put(&self.terms().len());
        self.terms().iter().for_each(|term| write_term(term, writer));
    }

    fn read(reader: &mut Reader) -> Result<Dim> {
        let constant: i64 = reader.read()?;
        let dim = reader.list(read_term)?.into_iter().sum::<Dim>() + constant;
        require(!dim.is_overflowed(), "a size").map(|()| dim)
    }
}

fn write_term(term: &Term, writer: &mut Writer) {
    writer.put(&term.coefficient()).put(&term.factors().len());
    for atom in term.factors() {
        match atom {
            Atom::Symbol(symbol) => writer.number(0).put(symbol),
            Atom::Div(left, right) => writer.number(1).put(left).put(right),
            Atom::Min(left, right) => writer.number(2).put(left).put(right),
            Atom::Max(left, right) => writer.number(3).put(left).put(right),
            _ => unreachable!("the plan's arithmetic has no other atom"),
        };
    }
}

fn read_term(reader: &mut Reader) -> Result<Dim> {
    let coefficient: i64 = reader.read()?;
    let factors = reader.list(|reader| {
        Ok(Dim::from(match reader.number()? {
            0 => Atom::Symbol(reader.read()?),
            1 => Atom::Div(reader.read()?, reader.read()?),
            2 => Atom::Min(reader.read()?, reader.read()?),
            3 => Atom::Max(reader.read()?, reader.read()?),
            _ => return out_of_range("a kind of size"),
        }))
    })?;
    Ok(factors.into_iter().product::<Dim>() * coefficient)
}
