use serde_json::Value;
use tenloom::{Array, RuntimeOptions};

use crate::fixtures::{Hook, cpu, full, prepared};

#[test]
fn kernels_lie_within_their_runs_on_named_threads() {
    let runtime = cpu(RuntimeOptions::default().submission_threads(1));
    runtime.start_timeline(100);
    let identity = Hook::new(|x| Ok(x.clone()));
    let program = prepared(&runtime, &[&[5000]], |x: Array| identity.on(x.exp()?)?.sum(..));
    program.submit(&[full(5000, 0.0)]).unwrap().1.wait().unwrap();
    let awkward = "a \"b\"\\\n";
    std::thread::scope(|scope| {
        _ = std::thread::Builder::new()
            .name(awkward.into())
            .spawn_scoped(scope, || program.run(&[full(5000, 0.0)]))
    });

    let json: Value = serde_json::from_str(&runtime.stop_timeline().to_string()).unwrap();
    let all = |key: &'static str, value: &'static str| {
        json["traceEvents"].as_array().unwrap().iter().filter(move |event| event[key] == value)
    };
    assert_eq!(
        Vec::from_iter(all("name", "thread_name").skip(1).map(|event| &event["args"]["name"])),
        ["tenloom-0", awkward]
    );
    assert_eq!(
        [all("cat", "prepare").count(), all("cat", "run").count(), all("ph", "C").count()],
        [1, 2, 3]
    );
    let span =
        |event: &Value| ["ts", "dur"].map(|key| (event[key].as_f64().unwrap() * 1000.0).round());
    for run in all("cat", "run") {
        let [start, length] = span(run);
        let within = all("cat", "kernel").filter(|kernel| {
            kernel["tid"] == run["tid"]
                && span(kernel)[0] >= start
                && span(kernel).iter().sum::<f64>() <= start + length
        });
        assert_eq!(
            Vec::from_iter(within.map(|kernel| &kernel["name"])),
            ["fused(exp)", "test.hook", "fused(sum)"]
        );
    }
}

#[test]
fn only_the_last_events_are_kept_and_only_while_recording() {
    let runtime = cpu(RuntimeOptions::default());
    let x = Array::from(full(2, 0.0)).to(&runtime.device()).unwrap();
    runtime.start_timeline(4);
    (0..10).for_each(|_| _ = x.exp());
    let timeline = runtime.stop_timeline();
    assert_eq!((timeline.len(), timeline.dropped()), (4, 6));
    x.exp().unwrap();
    assert!(runtime.stop_timeline().is_empty());
}
