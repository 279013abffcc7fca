//! Reading an image between its pixels.

use fuselift_ir::{DType, Dim, Result, Value};

use super::support::image_dims;

/// The most pixels that one sample may combine, as each is a gather of its own.
const MAX_CORNERS: usize = 256;

#[derive(Clone, Copy)]
pub enum Filter {
    Linear,
    /// Keys's cubic, with its coefficient `a`.
    Cubic(f32),
}

/// One of the pixels along an axis that a sample combines.
#[derive(Clone, Copy)]
pub struct Tap<'b> {
    pub position: Value<'b>,
    pub weight: Value<'b>,
    /// Where this is false, the pixel counts as 0.
    pub is_inside: Option<Value<'b>>,
}

impl Filter {
    /// The distance from which on its weight is 0.
    pub fn reach(self) -> i64 {
        match self {
            Filter::Linear => 1,
            Filter::Cubic(_) => 2,
        }
    }

    pub fn weight(self, offset: Value<'_>) -> Value<'_> {
        let d = offset.abs();
        let Filter::Cubic(a) = self else { return (1.0 - d).relu() };
        let near = (d * (f64::from(a) + 2.0) - (f64::from(a) + 3.0)) * d * d + 1;
        let far = (((d - 5) * d + 8) * d - 4) * a;
        d.le(1).select(near, d.lt(2).select(far, 0))
    }

    /// The pixels around a coordinate. Their positions may lie outside the image.
    pub fn taps(self, coordinate: Value<'_>) -> Vec<Tap<'_>> {
        let below = coordinate.floor();
        let tap = |step: i64| Tap {
            position: (below + step).cast(DType::I64),
            weight: self.weight(coordinate - below - step),
            is_inside: None,
        };
        (1 - self.reach()..=self.reach()).map(tap).collect()
    }
}

impl<'b> Tap<'b> {
    /// The single pixel at a whole coordinate.
    pub fn at(coordinate: Value<'b>) -> Tap<'b> {
        let weight = coordinate.builder().scalar(coordinate.dtype(), 1);
        Tap { position: coordinate.cast(DType::I64), weight, is_inside: None }
    }

    pub fn is_within(self, size: &Dim) -> Value<'b> {
        self.position.ge(0) & self.position.lt(self.position.builder().size(size))
    }

    /// Outside the axis it reads the pixel at the edge.
    pub fn clamped(self, size: &Dim) -> Tap<'b> {
        Tap { position: self.position.clamp(0, self.position.builder().size(size - 1)), ..self }
    }

    pub fn zero_outside(self, size: &Dim) -> Tap<'b> {
        Tap { is_inside: Some(self.is_within(size)), ..self.clamped(size) }
    }
}

/// A tensor `[batch, channels, spatial…]`, as one plane for each batch and channel.
pub struct Image<'b> {
    pixels: Value<'b>,
    sizes: Vec<Dim>,
}

impl<'b> Image<'b> {
    pub fn new(x: Value<'b>) -> Result<Image<'b>> {
        Ok(Image { pixels: x.reshape([x.ty().elements()]), sizes: image_dims(x)?.2 })
    }

    /// The sum of the [`corners`](Self::corners).
    pub fn interpolate(&self, plane: Value<'b>, taps: &[Vec<Tap<'b>>]) -> Result<Value<'b>> {
        let corners = self.corners(plane, taps)?;
        Ok(corners[1..].iter().fold(corners[0], |sum, &corner| sum + corner))
    }

    /// A weighted pixel for each choice of one tap from each spatial axis.
    pub fn corners(&self, plane: Value<'b>, taps: &[Vec<Tap<'b>>]) -> Result<Vec<Value<'b>>> {
        if taps.iter().map(Vec::len).product::<usize>() > MAX_CORNERS {
            return Err(unsupported!("interpolating along {} axes is not supported", taps.len()));
        }
        let builder = plane.builder();
        let mut corners = taps[0].clone();
        for (own, size) in taps.iter().zip(&self.sizes).skip(1) {
            let join = |(outer, inner): (&Tap<'b>, &Tap<'b>)| Tap {
                position: outer.position * builder.size(size) + inner.position,
                weight: outer.weight * inner.weight,
                is_inside: [outer.is_inside, inner.is_inside].into_iter().flatten().reduce(|a, b| a & b),
            };
            corners = corners.iter().flat_map(|outer| own.iter().map(move |inner| (outer, inner))).map(join).collect();
        }
        let start = plane * builder.size(self.sizes.iter().product::<Dim>());
        let read = |corner: Tap<'b>| {
            let weighted = self.pixels.gather(start + corner.position, 0) * corner.weight;
            corner.is_inside.map_or(weighted, |is_inside| is_inside.select(weighted, 0))
        };
        Ok(corners.into_iter().map(read).collect())
    }
}
