//! Sliding windows, and the convolutions that are contractions over them.

use crate::error::{ensure, invalid};
use crate::{Dim, Op, Result, Shape, Slice, SliceAxis, TensorType, Value, WindowAxis};

/// The geometry of a [convolution](Value::conv). Each list is empty for its default, or has an
/// entry for each spatial axis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ConvOptions {
    strides: Vec<Dim>,
    dilations: Vec<Dim>,
    padding: Vec<(Dim, Dim)>,
    groups: Dim,
}

impl Default for ConvOptions {
    fn default() -> ConvOptions {
        ConvOptions { strides: Vec::new(), dilations: Vec::new(), padding: Vec::new(), groups: Dim::ONE }
    }
}

impl ConvOptions {
    /// Strides and dilations of 1, no padding, and one group.
    pub fn new() -> ConvOptions {
        ConvOptions::default()
    }

    /// The distance between neighbouring windows.
    pub fn strides(self, strides: impl IntoIterator<Item = impl Into<Dim>>) -> ConvOptions {
        ConvOptions { strides: strides.into_iter().map(Into::into).collect(), ..self }
    }

    /// The distance between neighbouring elements of a window.
    pub fn dilations(self, dilations: impl IntoIterator<Item = impl Into<Dim>>) -> ConvOptions {
        ConvOptions { dilations: dilations.into_iter().map(Into::into).collect(), ..self }
    }

    /// The zeros before and after the input. A transposed convolution cuts these amounts from its
    /// result instead, and adds zeros for one that is negative.
    pub fn padding(self, amounts: impl IntoIterator<Item = (impl Into<Dim>, impl Into<Dim>)>) -> ConvOptions {
        let padding = amounts.into_iter().map(|(before, after)| (before.into(), after.into())).collect();
        ConvOptions { padding, ..self }
    }

    /// Into how many independent groups the channels fall. A depthwise convolution has one for each input channel.
    pub fn groups(self, groups: impl Into<Dim>) -> ConvOptions {
        ConvOptions { groups: groups.into(), ..self }
    }

    /// With every list filled in.
    fn for_operands(&self, x: &TensorType, weights: &TensorType) -> Result<ConvOptions> {
        ensure!(x.rank() > 2, "the input needs a batch axis, a channel axis and a spatial one");
        ensure!(x.rank() == weights.rank(), "the ranks differ");
        ensure!(x.dtype == weights.dtype, "the dtypes differ; cast one");
        let mut numbers = self.strides.iter().chain(&self.dilations).chain([&self.groups]);
        let is_positive = |size: &Dim| size.as_constant().is_some_and(|number| number > 0);
        ensure!(numbers.all(is_positive), "strides, dilations and groups must be positive numbers");
        fn filled<T: Clone>(name: &str, list: &[T], default: T, axes: usize) -> Result<Vec<T>> {
            ensure!(list.is_empty() || list.len() == axes, "it has {axes} spatial axes, but {} {name}", list.len());
            Ok(if list.is_empty() { vec![default; axes] } else { list.to_vec() })
        }
        let axes = x.rank() - 2;
        Ok(ConvOptions {
            strides: filled("strides", &self.strides, Dim::ONE, axes)?,
            dilations: filled("dilations", &self.dilations, Dim::ONE, axes)?,
            padding: filled("paddings", &self.padding, (Dim::ZERO, Dim::ZERO), axes)?,
            groups: self.groups.clone(),
        })
    }
}

impl<'b> Value<'b> {
    /// Replaces an axis with two: every whole window along it, and the `size` elements of each.
    /// Element `j` of window `i` is element `i*step + j*dilation`. Nothing is copied.
    #[track_caller]
    pub fn window(self, axis: i64, size: impl Into<Dim>, step: impl Into<Dim>, dilation: impl Into<Dim>) -> Value<'b> {
        let (size, step, dilation) = (size.into(), super::slice::within_reach(&step.into()), dilation.into());
        self.then(self.axis(axis, self.rank()).map(|axis| {
            let count = (&self.shape()[axis] - (&size - 1) * &dilation - 1).floor_div(&step) + 1;
            Op::Window(Box::new(WindowAxis { axis, count, size, step, dilation }))
        }))
    }

    /// Convolves `[batch, channels, spatial…]` with `[outputs, channels / groups, kernel…]`, as
    /// ONNX and PyTorch do: the kernel is not flipped.
    ///
    /// ```
    /// use fuselift_ir::{Builder, ConvOptions, DType};
    ///
    /// let builder = Builder::new("stem");
    /// let x = builder.input("x", DType::F32, [1, 3, 224, 224]);
    /// let weights = builder.input("w", DType::F32, [64, 3, 7, 7]);
    /// builder.output("y", x.conv(weights, &ConvOptions::new().strides([2, 2]).padding([(3, 3); 2])));
    /// assert_eq!(builder.finish()?.signature().outputs[0].ty.to_string(), "f32[1, 64, 112, 112]");
    /// # Ok::<(), fuselift_ir::Error>(())
    /// ```
    #[track_caller]
    pub fn conv(self, weights: Value<'b>, options: &ConvOptions) -> Value<'b> {
        let name = format!("conv({}, {})", self.ty(), weights.ty());
        let Some(options) = self.geometry(weights, options, &name) else { return self.failed() };
        let (shape, groups) = (weights.shape(), &options.groups);
        let (inputs, outputs) = (&shape[1], shape[0].floor_div(groups));
        self.builder.equal_size(&self.shape()[1], &(inputs * groups), &format!("{name}: the channels must agree"));
        self.builder.equal_size(
            &shape[0],
            &(&outputs * groups),
            &format!("{name}: the groups must divide the outputs"),
        );

        let padded = self.pad([(Dim::ZERO, Dim::ZERO), (Dim::ZERO, Dim::ZERO)].into_iter().chain(options.padding), 0);
        let windows = padded.grouped_windows(groups, inputs, &shape[2..], &options.strides, &options.dilations);
        let taps = shape[2..].iter().flat_map(|size| [Dim::ONE, size.clone()]);
        let weights = weights.reshape([Dim::ONE, groups.clone(), outputs, inputs.clone()].into_iter().chain(taps));
        let summed: Vec<i64> = (3..windows.rank() as i64).step_by(2).collect();
        let sums = windows.contract(weights, &summed, false);
        sums.reshape([self.shape()[0].clone(), shape[0].clone()].into_iter().chain(sums.shape().into_iter().skip(3)))
    }

    /// The transposed convolution of `[batch, channels, spatial…]` with `[channels, outputs / groups, kernel…]`:
    /// each input element adds a copy of the kernel to the result, one stride from its neighbour's.
    #[track_caller]
    pub fn conv_transpose(self, weights: Value<'b>, options: &ConvOptions) -> Value<'b> {
        let name = format!("conv_transpose({}, {})", self.ty(), weights.ty());
        let Some(options) = self.geometry(weights, options, &name) else { return self.failed() };
        let (own, shape, groups) = (self.shape(), weights.shape(), &options.groups);
        let (inputs, outputs) = (shape[0].floor_div(groups), &shape[1] * groups);
        self.builder.equal_size(&own[1], &shape[0], &format!("{name}: the channels must agree"));
        self.builder.equal_size(
            &shape[0],
            &(&inputs * groups),
            &format!("{name}: the groups must divide the channels"),
        );

        // The results at each remainder by the stride are a plain convolution with a part of the
        // kernel, so no multiplication is spent on the gaps between the input's elements.
        let (mut kernel, mut taps, mut spans) = (weights, Shape::new(), Shape::new());
        for (axis, (stride, dilation)) in options.strides.iter().zip(&options.dilations).enumerate() {
            spans.push((&shape[2 + axis] - 1) * dilation + 1);
            taps.push(spans[axis].ceil_div(stride));
            kernel = kernel.by_remainder(2 + 2 * axis, dilation, &taps[axis], stride);
        }
        let margins = [Dim::ZERO, Dim::ZERO].into_iter().chain(taps.iter().map(|taps| taps - 1));
        let padded = self.pad(margins.map(|margin| (margin.clone(), margin)), 0);
        let ones = vec![Dim::ONE; taps.len()];
        let windows = padded.grouped_windows(groups, &inputs, &taps, &ones, &ones);

        // The axes are batch, group, output, input, and for each spatial one: window, tap, remainder.
        let spatial = || (0..taps.len() as i64).map(|axis| 4 + 3 * axis);
        let grouped = [Dim::ONE, groups.clone(), inputs].into_iter().chain(kernel.shape().into_iter().skip(1));
        let kernel = kernel.reshape(grouped).expand_dims(&Vec::from_iter(spatial()));
        let swapped: Vec<i64> = [0, 1, 3, 2].into_iter().chain(4..kernel.rank() as i64).collect();
        let summed: Vec<i64> = [3].into_iter().chain(spatial().map(|axis| axis + 1)).collect();
        let windows = windows.expand_dims(&Vec::from_iter(spatial().map(|axis| axis + 2)));
        let sums = windows.contract(kernel.transpose(&swapped), &summed, false);
        let lengths: Shape =
            sums.shape().get(3..).unwrap_or_default().chunks(2).map(|parts| parts.iter().product()).collect();
        let mut result = sums.reshape([own[0].clone(), outputs].into_iter().chain(lengths));
        for (axis, (before, after)) in options.padding.iter().enumerate() {
            let length = (&own[2 + axis] - 1) * &options.strides[axis] + &spans[axis] - before - after;
            result = result.cut_or_extended(2 + axis, before, length);
        }
        result
    }

    #[track_caller]
    fn geometry(self, weights: Value<'b>, options: &ConvOptions, name: &str) -> Option<ConvOptions> {
        let checked = self.builder.node_of(self).and(self.builder.node_of(weights));
        let options = checked.and_then(|_| options.for_operands(&self.ty(), &weights.ty()));
        self.builder.check(options.map_err(|error| invalid!("{name}: {error}")))
    }

    /// The axes become batch, group, 1, channel, and for each spatial one: window, tap.
    #[track_caller]
    fn grouped_windows(
        self,
        groups: &Dim,
        channels: &Dim,
        sizes: &[Dim],
        steps: &[Dim],
        dilations: &[Dim],
    ) -> Value<'b> {
        let shape = self.shape();
        let [batch, _, spatial @ ..] = &shape[..] else { return self };
        let mut windows = self.reshape([batch, groups, &Dim::ONE, channels].into_iter().chain(spatial));
        for (axis, size) in sizes.iter().enumerate() {
            windows = windows.window(4 + 2 * axis as i64, size, &steps[axis], &dilations[axis]);
        }
        windows
    }

    /// Spreads an axis of a kernel by its dilation, and splits it into `taps`, the last first, and the remainder by `stride`.
    #[track_caller]
    fn by_remainder(self, axis: usize, dilation: &Dim, taps: &Dim, stride: &Dim) -> Value<'b> {
        let whole = self.spread(axis, dilation).cut_or_extended(axis, &Dim::ZERO, taps * stride);
        let split = |(own, size)| if own == axis { vec![taps.clone(), stride.clone()] } else { vec![size] };
        let shape = whole.shape().into_iter().enumerate().flat_map(split);
        whole.reshape(shape).slice_axis(axis as i64, Slice::from(..).step_by(-1))
    }

    /// `length` elements from `start` on, with zeros for those outside the axis.
    #[track_caller]
    pub(crate) fn cut_or_extended(self, axis: usize, start: &Dim, length: Dim) -> Value<'b> {
        let before = (-start).maximum(&Dim::ZERO);
        let Some(size) = self.shape().get(axis).cloned() else { return self };
        let after = (start + &length - size).maximum(&Dim::ZERO);
        let extended = self.pad_axis(axis, before.clone(), after);
        extended.take_along(axis, SliceAxis::run(start + before, length))
    }
}
