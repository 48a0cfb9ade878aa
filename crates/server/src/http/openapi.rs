//! The OpenAPI document. `openapi.json` describes the operations, and the routes say what each needs.

use axum::Json;
use serde_json::{Value, json};

use super::{Route, guard::Need, routes};
use crate::Right;

pub(super) async fn document() -> Json<Value> {
    let mut document: Value =
        serde_json::from_str(include_str!("openapi.json")).unwrap_or_default();
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    for Route { method, path, need, .. } in routes() {
        let operation = document["paths"].get_mut(path).and_then(|path| path.get_mut(method));
        let Some(operation) = operation else { continue };
        // OpenAPI 3.1 lets a requirement list roles.
        operation["security"] = match need {
            Need::Nothing => json!([]),
            Need::Token => json!([{"bearer": []}]),
            Need::Right(right) => json!([{"bearer": [right]}]),
            Need::Metrics => json!([{"bearer": [Right::Metrics]}]),
        };
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Refusal"});
    }
    Json(document)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_has_every_route_and_no_other() {
        let paths = document().await.0["paths"].take();
        let operations = paths.as_object().unwrap().iter().flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(move |method| format!("{method} {path}"))
        });
        let mut documented: Vec<_> = operations.collect();
        let mut served: Vec<_> =
            routes().iter().map(|it| format!("{} {}", it.method, it.path)).collect();
        documented.sort();
        served.sort();
        assert_eq!(documented, served);
    }
}
