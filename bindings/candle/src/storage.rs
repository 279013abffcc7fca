//! Runs an executable on candle's memory.

use candle_core::{CpuStorage, Layout, Shape, Storage, Tensor};
use fuselift::ir::Element;
use fuselift::{DType, Error, ErrorKind, Executable, Result, View, ViewMut};

/// The elements and the shape of a contiguous tensor.
pub type Contents = (CpuStorage, Shape);

pub fn run(executable: &Executable, inputs: &[&Tensor]) -> Result<Vec<Contents>> {
    let locked: Vec<_> = inputs.iter().map(|input| input.storage_and_layout()).collect();
    let inputs = locked.iter().map(|(storage, layout)| view(storage, layout)).collect::<Result<Vec<_>>>()?;
    let shapes = executable.output_shapes(&inputs)?;
    let types = || executable.signature().outputs.iter().map(|output| output.ty.dtype).zip(&shapes);
    let mut storages = types().map(|(dtype, shape)| reserve(dtype, shape)).collect::<Result<Vec<_>>>()?;
    let outputs = storages.iter_mut().zip(types()).map(|(storage, (dtype, shape))| {
        let strides = signed(Layout::contiguous(&shape[..]).stride());
        // SAFETY: there is room for this shape, and nothing else uses it until the call is over.
        unsafe { ViewMut::from_raw_parts(dtype, start(storage), shape, &strides) }
    });
    executable.call_into(&inputs, &mut outputs.collect::<Result<Vec<_>>>()?)?;
    let finish = |(mut storage, shape): (CpuStorage, Vec<usize>)| {
        // SAFETY: a call that succeeds has written every element of its outputs.
        unsafe { set_length(&mut storage, shape.iter().product()) };
        (storage, shape.into())
    };
    Ok(storages.into_iter().zip(shapes).map(finish).collect())
}

/// candle and fuselift have the same names for the dtypes that both have.
macro_rules! shared_dtypes {
    ($($name:ident)*) => {
        pub fn dtype(dtype: candle_core::DType) -> Result<DType> {
            match dtype {
                $(candle_core::DType::$name => Ok(DType::$name),)*
                other => Err(unsupported(format!("fuselift has no dtype {}", other.as_str()))),
            }
        }

        fn view<'a>(storage: &'a Storage, layout: &Layout) -> Result<View<'a>> {
            let (shape, strides, offset) = (layout.dims(), signed(layout.stride()), layout.start_offset());
            match storage {
                $(Storage::Cpu(CpuStorage::$name(elements)) => View::strided(elements, shape, &strides, offset),)*
                Storage::Cpu(_) => Err(unsupported(format!("fuselift has no dtype {}", storage.dtype().as_str()))),
                _ => Err(unsupported(format!("a tensor is on {:?}, not on the CPU", storage.device().location()))),
            }
        }

        /// An empty storage with room for the shape.
        fn reserve(dtype: DType, shape: &[usize]) -> Result<CpuStorage> {
            match dtype {
                $(DType::$name => with_room_for(shape).map(CpuStorage::$name),)*
                DType::Bool => with_room_for(shape).map(CpuStorage::U8),
                other => Err(unsupported(format!("an output holds {other}, which candle does not have"))),
            }
        }

        fn start(reserved: &mut CpuStorage) -> *mut u8 {
            match reserved {
                $(CpuStorage::$name(elements) => elements.as_mut_ptr().cast(),)*
                _ => unreachable!("only shared dtypes are reserved"),
            }
        }

        /// # Safety
        /// As for [`Vec::set_len`].
        unsafe fn set_length(reserved: &mut CpuStorage, length: usize) {
            match reserved {
                // SAFETY: the caller's promise.
                $(CpuStorage::$name(elements) => unsafe { elements.set_len(length) },)*
                _ => unreachable!("only shared dtypes are reserved"),
            }
        }
    };
}

shared_dtypes!(U8 U32 I16 I32 I64 BF16 F16 F32 F64);

fn with_room_for<T: Element>(shape: &[usize]) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    match elements.try_reserve_exact(shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size))) {
        Ok(()) => Ok(elements),
        Err(_) => Err(Error::new(ErrorKind::OverLimit, format!("{}{shape:?} does not fit in memory", T::DTYPE))),
    }
}

fn signed(strides: &[usize]) -> Vec<isize> {
    strides.iter().map(|&stride| stride as isize).collect()
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
