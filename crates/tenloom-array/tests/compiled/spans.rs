//! What is planned when, as `tracing` spans tell it.

use std::sync::{Arc, Mutex};

use tenloom_array::{Array, Result, jit, truncate};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

#[derive(Clone, Default)]
struct Names(Arc<Mutex<Vec<&'static str>>>);

impl Subscriber for Names {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.0.lock().unwrap().push(span.metadata().name());
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn only_what_depends_on_a_new_size_is_planned_again() -> Result<()> {
    let function = jit(|(x, length): (Array, Array)| {
        let [kept] = truncate([(&x.exp()?, 0)], &length)?;
        Ok((kept.sum(..)?, x.cos()?.sum(..)?))
    });
    let names = Names::default();
    // With one subscriber, another test's thread could get a span cached as unwanted.
    let _second = tracing::Dispatch::new(Names::default());
    let _guard = tracing::subscriber::set_default(names.clone());
    let spans = |size: usize, length: i64| -> Result<_> {
        let (kept, _) = function.call((Array::zeros([size])?, Array::scalar(length)?))?;
        assert_eq!(kept.item::<f64>()?, length as f64);
        Ok(std::mem::take(&mut *names.0.lock().unwrap()))
    };
    assert_eq!(spans(9, 2)?, ["prepare", "simplify", "plan", "run", "plan"]);
    assert_eq!(spans(9, 3)?, ["run", "plan"]);
    assert_eq!(spans(9, 2)?, ["run"]);
    assert_eq!(spans(8, 2)?, ["prepare", "plan", "run", "plan"]);
    Ok(())
}
