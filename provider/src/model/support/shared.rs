//! Keeps one copy of equal values. Most hosts of a large run report just what the others do.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

#[derive(Debug)]
pub struct Shared<T: ?Sized>(HashSet<Arc<T>>);

impl<T: ?Sized + Eq + Hash> Shared<T> {
    /// Returns the first value that was equal to `value`.
    pub fn share(&mut self, value: impl Into<Arc<T>>) -> Arc<T> {
        let value = value.into();
        if let Some(first) = self.0.get(&value) {
            return first.clone();
        }
        self.0.insert(value.clone());
        value
    }
}

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Shared<T> {
        Shared(HashSet::new())
    }
}
