//! ndarray's arrays as inputs and outputs, without a copy.

use fuselift_ir::{Element, Error, ErrorKind, Result};
use ndarray::{Array, ArrayBase, ArrayD, ArrayView, ArrayViewD, ArrayViewMut, Data, DataMut, Dimension};

use crate::runtime::invalid;
use crate::{Executable, Tensor, View, ViewMut};

impl Executable {
    /// Runs a function whose outputs all hold `T`, into new arrays. It needs the cargo feature `ndarray`.
    ///
    /// For outputs of several dtypes, pass arrays to [`call_into`](Self::call_into), or use
    /// [`Tensor::as_array`] on what [`call`](Self::call) returns.
    ///
    /// ```
    /// use fuselift::{CompileOptions, Executable, parse};
    /// use ndarray::array;
    ///
    /// let module = parse("func row_sums(x: i32[n, m]) -> (y) { y = sum(x, axes=1) }")?;
    /// let row_sums = Executable::compile(&module.functions()[0], &CompileOptions::new())?;
    /// let x = array![[1, 2], [30, 40]];
    /// assert_eq!(row_sums.call_to_arrays::<i32>(&[x.t().try_into()?])?[0], array![31, 42].into_dyn());
    /// # Ok::<(), fuselift::Error>(())
    /// ```
    pub fn call_to_arrays<T: Element>(&self, inputs: &[View]) -> Result<Vec<ArrayD<T>>> {
        if let Some(output) = self.signature().outputs.iter().find(|output| output.ty.dtype != T::DTYPE) {
            let message = format!("the output `{}` holds {}, not {}", output.name, output.ty.dtype, T::DTYPE);
            return Err(invalid(message));
        }
        let unwritten = |shape: &Vec<usize>| {
            let mut elements = Vec::new();
            let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
            elements.try_reserve_exact(count).map_err(|_| too_large(shape))?;
            elements.resize_with(count, std::mem::MaybeUninit::<T>::uninit);
            Array::from_shape_vec(&shape[..], elements).map_err(|_| too_large(shape))
        };
        let mut arrays = self.output_shapes(inputs)?.iter().map(unwritten).collect::<Result<Vec<_>>>()?;
        let outputs = arrays.iter_mut().map(|array| {
            let first = array.as_mut_ptr().cast();
            // SAFETY: the array owns its elements, and nothing else uses it until the call is over.
            unsafe { ViewMut::from_raw_parts(T::DTYPE, first, array.shape(), array.strides()) }
        });
        self.call_into(inputs, &mut outputs.collect::<Result<Vec<_>>>()?)?;
        // SAFETY: a call that succeeds has written every element of its outputs.
        Ok(arrays.into_iter().map(|array| unsafe { array.assume_init() }).collect())
    }
}

impl Tensor {
    /// The elements, if they are of type `T`. It needs the cargo feature `ndarray`.
    pub fn as_array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.as_slice()?).map_err(|_| too_large(self.shape()))
    }
}

/// Fails only beyond the limit on rank.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<View<'a>> {
        // SAFETY: the array's elements are borrowed for `'a`.
        unsafe { View::from_raw_parts(T::DTYPE, array.as_ptr().cast(), array.shape(), array.strides()) }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> TryFrom<&'a ArrayBase<S, D>> for View<'a> {
    type Error = Error;

    fn try_from(array: &'a ArrayBase<S, D>) -> Result<View<'a>> {
        array.view().try_into()
    }
}

/// Fails only beyond the limit on rank.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
    type Error = Error;

    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<ViewMut<'a>> {
        let first = array.as_mut_ptr().cast();
        // SAFETY: the array's elements are borrowed exclusively for `'a`.
        unsafe { ViewMut::from_raw_parts(T::DTYPE, first, array.shape(), array.strides()) }
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> TryFrom<&'a mut ArrayBase<S, D>> for ViewMut<'a> {
    type Error = Error;

    fn try_from(array: &'a mut ArrayBase<S, D>) -> Result<ViewMut<'a>> {
        array.view_mut().try_into()
    }
}

fn too_large(shape: &[usize]) -> Error {
    Error::new(ErrorKind::OverLimit, format!("an array of shape {shape:?} does not fit in memory"))
}
