//! Ops that expand to basic ones. Each means exactly its expansion.
//!
//! Apart from the relus, they compute f16 and bf16 in f32 and round once at the end. The row-wise
//! ones reduce over one set of axes and broadcast back, which is the form that fuses to one kernel.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2};

use crate::error::invalid;
use crate::{DType, Dim, Operand, Value};

impl<'b> Value<'b> {
    /// `max(x, 0)`.
    #[track_caller]
    pub fn relu(self) -> Value<'b> {
        self.maximum(0)
    }

    /// `x * slope` where `x` is negative, and else `x`.
    #[track_caller]
    pub fn leaky_relu(self, slope: impl Operand<'b>) -> Value<'b> {
        self.lt(0).select(self * slope, self)
    }

    /// `x/2 * (1 + erf(x / √2))`.
    #[track_caller]
    pub fn gelu(self) -> Value<'b> {
        let x = self.widened("gelu");
        (x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1)).cast(self.dtype())
    }

    /// `x/2 * (1 + tanh(√(2/π) * (x + 0.044715 x³)))`.
    #[track_caller]
    pub fn gelu_tanh(self) -> Value<'b> {
        const SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        let x = self.widened("gelu_tanh");
        let inner = x * (x * x * (SCALE * 0.044715) + SCALE);
        (x * 0.5 * (inner.tanh() + 1)).cast(self.dtype())
    }

    /// `x * sigmoid(x)`.
    #[track_caller]
    pub fn silu(self) -> Value<'b> {
        let x = self.widened("silu");
        (x * x.sigmoid()).cast(self.dtype())
    }

    /// `log(1 + e^x)`, without overflow.
    #[track_caller]
    pub fn softplus(self) -> Value<'b> {
        let x = self.widened("softplus");
        (x.relu() + (-x.abs()).exp().log1p()).cast(self.dtype())
    }

    /// `x * clamp(x + 3, 0, 6) / 6`.
    #[track_caller]
    pub fn hard_swish(self) -> Value<'b> {
        let x = self.widened("hard_swish");
        (x * ((x + 3).clamp(0, 6) * (1.0 / 6.0))).cast(self.dtype())
    }

    /// `log(e^x + e^y)`, without overflow.
    #[track_caller]
    pub fn logaddexp(self, other: impl Operand<'b>) -> Value<'b> {
        let (x, y) = (self.widened("logaddexp"), self.widened_alike("logaddexp", other));
        // The difference of two equal infinities is NaN.
        let excess = x.eq(y).select(LN_2, (-(x - y).abs()).exp().log1p());
        (x.maximum(y) + excess).cast(self.dtype())
    }

    /// The sum of squared distances from the mean, over the count less `correction`.
    #[track_caller]
    pub fn variance(self, axes: &[i64], keepdims: bool, correction: u32) -> Value<'b> {
        let x = self.widened("variance");
        let squares = (x - x.mean(axes, true)).pow(2);
        let variance = if correction == 0 {
            squares.mean(axes, true)
        } else {
            let (shape, reduced) = (x.shape(), x.sorted_axes(axes, x.rank()).unwrap_or_default());
            let count: Dim = reduced.iter().map(|&axis| &shape[axis]).product();
            let freedom = (count - i64::from(correction)).maximum(&Dim::ZERO);
            squares.sum(axes, true) / self.builder.size(freedom).cast(x.dtype())
        };
        variance.cast(self.dtype()).keep_axes_if(keepdims, axes)
    }

    /// `e^x` over its sum along these axes. A row of -inf gives NaN.
    #[track_caller]
    pub fn softmax(self, axes: &[i64]) -> Value<'b> {
        let x = self.widened("softmax");
        let weights = (x - x.reduce_max(axes, true)).exp();
        (weights * (1.0 / weights.sum(axes, true))).cast(self.dtype())
    }

    /// The logarithm of [`softmax`](Self::softmax), accurate also where it is near 0.
    #[track_caller]
    pub fn log_softmax(self, axes: &[i64]) -> Value<'b> {
        let x = self.widened("log_softmax");
        let shifted = x - x.reduce_max(axes, true);
        // The largest term is 1, which would absorb the small ones. Any that tie with it are counted.
        let is_largest = shifted.eq(0);
        let smaller = is_largest.select(0, shifted.exp()).sum(axes, true);
        let ties = is_largest.cast(x.dtype()).sum(axes, true) - 1;
        (shifted - (smaller + ties).log1p()).cast(self.dtype())
    }

    /// `log(sum(e^x))`, without overflow. A row of -inf gives -inf.
    #[track_caller]
    pub fn logsumexp(self, axes: &[i64], keepdims: bool) -> Value<'b> {
        let x = self.widened("logsumexp");
        let largest = x.reduce_max(axes, true);
        let shift = largest.is_inf().select(0, largest);
        ((x - shift).exp().sum(axes, true).log() + shift).cast(self.dtype()).keep_axes_if(keepdims, axes)
    }

    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, over these axes.
    #[track_caller]
    pub fn layer_norm(
        self,
        axes: &[i64],
        scale: Option<Value<'b>>,
        bias: Option<Value<'b>>,
        epsilon: f64,
    ) -> Value<'b> {
        let x = self.widened("layer_norm");
        let mut y = (x - x.mean(axes, true)).normalized(axes, epsilon);
        if let Some(scale) = scale {
            y = y * self.widened_alike("layer_norm", scale);
        }
        if let Some(bias) = bias {
            y = y + self.widened_alike("layer_norm", bias);
        }
        y.cast(self.dtype())
    }

    /// `x / sqrt(mean(x²) + epsilon) * scale`, over these axes.
    #[track_caller]
    pub fn rms_norm(self, axes: &[i64], scale: Option<Value<'b>>, epsilon: f64) -> Value<'b> {
        let mut y = self.widened("rms_norm").normalized(axes, epsilon);
        if let Some(scale) = scale {
            y = y * self.widened_alike("rms_norm", scale);
        }
        y.cast(self.dtype())
    }

    #[track_caller]
    fn normalized(self, axes: &[i64], epsilon: f64) -> Value<'b> {
        self * ((self * self).mean(axes, true) + epsilon).rsqrt()
    }

    /// The operand of the composite `name`, in the dtype that it computes in.
    #[track_caller]
    fn widened(self, name: &str) -> Value<'b> {
        match self.dtype() {
            DType::F16 | DType::BF16 => self.cast(DType::F32),
            DType::F32 | DType::F64 => self,
            dtype => self.builder.fail(invalid!("{name}({}): it is not defined for {dtype}", self.ty())),
        }
    }

    /// Widens a further operand, which must have the dtype of the first.
    #[track_caller]
    fn widened_alike(self, name: &str, other: impl Operand<'b>) -> Value<'b> {
        let other = self.builder.scalar(self.dtype(), other);
        match other.dtype() == self.dtype() {
            true => other.widened(name),
            false => self.builder.fail(invalid!("{name}({}, {}): the dtypes differ; cast one", self.ty(), other.ty())),
        }
    }
}
