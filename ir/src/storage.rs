//! The memory behind literals, and the forms that have been derived from it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::Result;
use crate::literal::{Literal, WeakLiteral};

/// Bytes that never change, for [`Literal::from_storage`].
pub trait Storage: Send + Sync + 'static {
    /// The same bytes each time.
    fn bytes(&self) -> &[u8];

    /// A hint that this range will not be read soon. It must stay readable.
    fn release(&self, _range: Range<usize>) {}
}

impl Storage for Arc<dyn AsRef<[u8]> + Send + Sync> {
    fn bytes(&self) -> &[u8] {
        (**self).as_ref()
    }
}

impl Storage for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
}

pub(crate) type Maker = Arc<dyn Fn() -> Result<Literal> + Send + Sync>;

/// Keeps what its maker gives, once someone insists on borrowing the bytes.
struct Deferred(Maker, OnceLock<Literal>);

impl Storage for Deferred {
    fn bytes(&self) -> &[u8] {
        self.1.get_or_init(|| self.0().unwrap_or_else(|error| panic!("a deferred literal failed: {error}"))).bytes()
    }
}

pub(crate) struct Owner<S: ?Sized = dyn Storage> {
    forms: Mutex<BTreeMap<String, WeakLiteral>>,
    /// Only of deferred bytes.
    pub(crate) maker: Option<Maker>,
    pub(crate) storage: S,
}

impl Owner {
    pub(crate) fn new(storage: impl Storage) -> Arc<Owner> {
        Arc::new(Owner { forms: Mutex::default(), maker: None, storage })
    }

    pub(crate) fn deferred(maker: Maker) -> Arc<Owner> {
        let storage = Deferred(maker.clone(), OnceLock::new());
        Arc::new(Owner { forms: Mutex::default(), maker: Some(maker), storage })
    }

    pub(crate) fn form(&self, key: &str) -> Option<Literal> {
        self.forms().get(key)?.upgrade()
    }

    /// Returns the form to use, which is another thread's if that was first.
    pub(crate) fn remember(&self, key: String, form: Literal) -> Literal {
        let mut forms = self.forms();
        forms.get(&key).and_then(WeakLiteral::upgrade).unwrap_or_else(|| {
            forms.insert(key, form.downgrade());
            form
        })
    }

    fn forms(&self) -> MutexGuard<'_, BTreeMap<String, WeakLiteral>> {
        self.forms.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
