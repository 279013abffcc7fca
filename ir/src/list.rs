//! A vector for what has an item for each axis.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

/// So many items need no allocation.
const INLINE: usize = 4;

/// A vector that holds a few items in place, such as a [`Shape`](crate::Shape). It dereferences to a slice.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct List<T>(SmallVec<[T; INLINE]>);

impl<T> List<T> {
    /// An empty list.
    pub fn new() -> List<T> {
        List(SmallVec::new())
    }

    /// Appends an item.
    pub fn push(&mut self, item: T) {
        self.0.push(item);
    }

    /// Removes the last item, if there is one.
    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Puts an item before the one at `position`, or at the end.
    ///
    /// # Panics
    /// If `position` is beyond the length.
    pub fn insert(&mut self, position: usize, item: T) {
        self.0.insert(position, item);
    }

    /// Takes out the item at `position`, and closes the gap.
    ///
    /// # Panics
    /// If there is none.
    pub fn remove(&mut self, position: usize) -> T {
        self.0.remove(position)
    }

    /// Keeps at most the first `length` items.
    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// Cuts it to this length, or fills it up with copies of `item`.
    pub fn resize(&mut self, length: usize, item: T)
    where
        T: Clone,
    {
        self.0.resize(length, item);
    }

    /// All the items, by value.
    pub fn into_vec(self) -> Vec<T> {
        self.0.into_vec()
    }

    /// All the items.
    pub fn as_slice(&self) -> &[T] {
        &self.0
    }
}

impl<T> Default for List<T> {
    fn default() -> List<T> {
        List::new()
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> AsRef<[T]> for List<T> {
    fn as_ref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Clone> From<&[T]> for List<T> {
    fn from(items: &[T]) -> List<T> {
        List(items.into())
    }
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> List<T> {
        List(items.into())
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> List<T> {
        List(SmallVec::from_iter(items))
    }
}

impl<T> Extend<T> for List<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.0.extend(items);
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = ListIntoIter<T>;

    fn into_iter(self) -> ListIntoIter<T> {
        ListIntoIter(self.0.into_iter())
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut List<T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

/// The items of a [`List`], by value.
#[derive(Clone, Debug)]
pub struct ListIntoIter<T>(smallvec::IntoIter<[T; INLINE]>);

impl<T> Iterator for ListIntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> DoubleEndedIterator for ListIntoIter<T> {
    fn next_back(&mut self) -> Option<T> {
        self.0.next_back()
    }
}

impl<T> ExactSizeIterator for ListIntoIter<T> {}
