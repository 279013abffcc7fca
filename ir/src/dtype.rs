//! Element types.

use std::fmt;

use half::{bf16, f16};

/// The family that a [`DType`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DTypeKind {
    /// Binary floating point.
    Float,
    /// Two's complement integers.
    Signed,
    /// Integers from zero up.
    Unsigned,
    /// True or false, in one byte.
    Bool,
}

/// A Rust type that a tensor can hold.
pub trait Element: Copy + Send + Sync + fmt::Debug + 'static + sealed::Sealed {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! dtypes {
    ($($variant:ident $rust:ident $kind:ident,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($rust), "`")] $variant,)*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The name in the text form, which is also the Rust type's.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => stringify!($rust),)* }
            }

            /// The size of one element in bytes.
            pub const fn size(self) -> usize {
                match self { $(DType::$variant => size_of::<$rust>(),)* }
            }

            /// The family that it belongs to.
            pub const fn kind(self) -> DTypeKind {
                match self { $(DType::$variant => DTypeKind::$kind,)* }
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes! {
    F16 f16 Float,
    BF16 bf16 Float,
    F32 f32 Float,
    F64 f64 Float,
    I8 i8 Signed,
    I16 i16 Signed,
    I32 i32 Signed,
    I64 i64 Signed,
    U8 u8 Unsigned,
    U16 u16 Unsigned,
    U32 u32 Unsigned,
    U64 u64 Unsigned,
    Bool bool Bool,
}

impl DType {
    /// The dtype with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Whether it is f16, bf16, f32 or f64.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), DTypeKind::Float)
    }

    /// Whether it is a signed or an unsigned integer.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), DTypeKind::Signed | DTypeKind::Unsigned)
    }

    /// Whether it is a signed integer.
    pub const fn is_signed_integer(self) -> bool {
        matches!(self.kind(), DTypeKind::Signed)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
