use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, sleep};

use super::*;

/// Does what its arguments say.
struct Obedient;

impl Handler for Obedient {
    fn call(
        &self,
        arguments: Value,
        _: &crate::CallKey,
    ) -> BoxFuture<'static, Result<String, crate::ToolError>> {
        assert!(arguments["panic"] != "at once");
        Box::pin(async move {
            if let Some(seconds) = arguments["sleep"].as_u64() {
                sleep(Duration::from_secs(seconds)).await;
            }
            assert!(arguments["panic"] != "later");
            arguments["say"].as_str().map(String::from).ok_or_else(|| "nothing to say".into())
        })
    }
}

fn rig(effect: &str) -> Rig {
    let folder = Folder::new(&[]);
    let tool = json!({"effect": effect, "parameters": {"type": "object"}, "timeout": "5s", "max_result_bytes": 15});
    let mut draft = folder.draft(json!({"t": tool}));
    draft.spec.tools["t"].native = true;
    let team = draft.check().unwrap();
    assert_eq!(
        Toolbox::new(&team, HashMap::new(), &[]).unwrap_err(),
        Error::NoHandler { tool: "t".into() }
    );
    let toolbox = Toolbox::new(&team, [("t".into(), Arc::new(Obedient) as _)].into(), &[]).unwrap();
    Rig { folder, team, toolbox }
}

/// A timer would panic here, since there is no runtime.
#[test]
fn a_ready_handler_needs_no_timer_and_a_small_future() {
    fn size(future: &(impl Future + Send)) -> usize {
        size_of_val(future)
    }
    let rig = rig("compute");
    let key = super::key();
    let future = rig.toolbox.run(rig.permit("t", json!({"say": "hello"})), &key);
    assert!(size(&future) <= 192, "{}", size(&future));
    assert_eq!(future.now_or_never(), Some(Output::ok("hello")));
}

#[tokio::test(start_paused = true)]
async fn results_are_cut_on_a_character() {
    let rig = rig("compute");
    assert_eq!(rig.ok("t", json!({"say": "x".repeat(15), "sleep": 4})).await, "x".repeat(15));
    assert!(
        rig.ok("t", json!({"say": "é".repeat(8)}))
            .await
            .starts_with("ééééééé\n[The result was cut after 14 bytes.")
    );
    rig.fails("t", json!({}), CallStatus::Error, "nothing to say").await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_or_panic_is_a_result() {
    for (effect, status) in [("compute", CallStatus::Error), ("spend", CallStatus::Unknown)] {
        let (rig, start) = (rig(effect), Instant::now());
        rig.fails("t", json!({"sleep": 6}), status, "timed out after 5s").await;
        assert_eq!(start.elapsed(), Duration::from_secs(5));
        for arguments in [
            json!({"panic": "at once"}),
            json!({"panic": "later"}),
            json!({"panic": "later", "sleep": 1}),
        ] {
            rig.fails("t", arguments, status, "panicked").await;
        }
    }
}
