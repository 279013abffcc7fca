//! Puts a call with any number of inputs and outputs into candle's autograd.
//!
//! A custom op of candle's has three operands at most, and one result. So a call is recorded as
//!
//! ```text
//! input ─ Entry ─┐              ┌─ Exit ─ output
//!                ├─ cat ─ Hub ──┤
//! input ─ Entry ─┘              └─ Exit ─ output
//! ```
//!
//! where the tensors in between are tiny. Their gradients hold tickets: numbers for which the real
//! tensors can be had from the [`Call`]. `backward` reaches the hub once, after every exit that it
//! reaches at all, so one fused function gives all gradients. Each ticket is used once, so passes
//! on several threads, or one after a failure, cannot get each other's tensors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CustomOp1, Device, Error, Layout, Result, Shape, Storage, Tensor};

use crate::function::Function;
use crate::storage::{Contents, run};

/// Connects the outputs of a call to those of its inputs that candle tracks.
pub fn record(function: Arc<Function>, inputs: &[&Tensor], outputs: Vec<Contents>) -> Result<Vec<Tensor>> {
    let is_tracked = |&input: &usize| inputs[input].track_op() && inputs[input].dtype().is_float();
    let tracked: Vec<usize> = (0..inputs.len()).filter(is_tracked).collect();
    if tracked.is_empty() {
        return Ok(outputs.into_iter().map(untracked).collect());
    }
    let detached = inputs.iter().map(|input| input.detach()).collect();
    let call = Arc::new(Call { function, inputs: detached, tracked, parked: Mutex::default() });
    let node = |role, contents| Node { call: call.clone(), role, contents: Mutex::new(Some(contents)) };
    let zeros = |length: usize| (CpuStorage::F64(vec![0.0; length]), Shape::from(length));

    let entries = call.tracked.iter().map(|&input| inputs[input].apply_op1(node(Role::Entry, zeros(1))));
    let entries = Tensor::cat(&entries.collect::<Result<Vec<_>>>()?, 0)?;
    let hub = entries.apply_op1(node(Role::Hub, zeros(2 * outputs.len())))?;
    let exit = |(output, contents): (usize, Contents)| match call.function.forward.signature().outputs[output].ty.dtype
    {
        dtype if dtype.is_float() => hub.apply_op1(node(Role::Exit(output), contents)),
        _ => Ok(untracked(contents)),
    };
    outputs.into_iter().enumerate().map(exit).collect()
}

fn untracked((storage, shape): Contents) -> Tensor {
    Tensor::from_storage(Storage::Cpu(storage), shape, BackpropOp::none(), false)
}

struct Call {
    function: Arc<Function>,
    inputs: Vec<Tensor>,
    tracked: Vec<usize>,
    parked: Mutex<Parked>,
}

/// A whole number. It is 0, as a gradient is, where `backward` has not been.
type Ticket = f64;

#[derive(Default)]
struct Parked {
    issued: u64,
    tensors: HashMap<u64, Tensor>,
}

struct Node {
    call: Arc<Call>,
    role: Role,
    /// Its result, which is computed before it is recorded.
    contents: Mutex<Option<Contents>>,
}

enum Role {
    Entry,
    Hub,
    Exit(usize),
}

impl CustomOp1 for Node {
    fn name(&self) -> &'static str {
        "fuselift"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<Contents> {
        lock(&self.contents).take().ok_or_else(|| Error::msg("a fused call is recorded only once"))
    }

    fn bwd(&self, operand: &Tensor, result: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let tickets = match self.role {
            Role::Entry => return self.call.redeem(gradient.to_vec1()?[0]).map(Some),
            Role::Hub => self.call.backward(&gradient.to_vec1()?)?,
            Role::Exit(output) => {
                let mut tickets = vec![0.0; operand.elem_count()];
                tickets[2 * output..][..2].copy_from_slice(&[self.call.park(result), self.call.park(gradient)]);
                tickets
            }
        };
        Tensor::new(tickets, &Device::Cpu).map(Some)
    }
}

impl Call {
    /// From the tickets for each output and its cotangent, to one for each tracked input's gradient.
    fn backward(&self, tickets: &[Ticket]) -> Result<Vec<Ticket>> {
        let reached: Vec<usize> = (0..tickets.len() / 2).filter(|output| tickets[2 * output] != 0.0).collect();
        let positions = [0, 1].into_iter().flat_map(|part| reached.iter().map(move |output| 2 * output + part));
        let redeemed = positions.map(|position| self.redeem(tickets[position])).collect::<Result<Vec<_>>>()?;
        let arguments: Vec<&Tensor> = self.inputs.iter().chain(&redeemed).collect();
        let backward = self.function.backward(&self.tracked, &reached).map_err(Error::wrap)?;
        let gradients = run(&backward, &arguments).map_err(Error::wrap)?;
        Ok(gradients.into_iter().map(|gradient| self.park(&untracked(gradient))).collect())
    }

    /// Detached, or an output would keep alive the call that keeps it alive.
    fn park(&self, tensor: &Tensor) -> Ticket {
        let Parked { issued, tensors } = &mut *lock(&self.parked);
        *issued += 1;
        tensors.insert(*issued, tensor.detach());
        *issued as Ticket
    }

    fn redeem(&self, ticket: Ticket) -> Result<Tensor> {
        let tensor = lock(&self.parked).tensors.remove(&(ticket as u64));
        tensor.ok_or_else(|| Error::msg("the gradient of a fused call was taken out of order"))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
