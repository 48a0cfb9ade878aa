//! The policy on regorus: one rule over a data table, which is its fastest form.

use anyhow::Result;
use regorus::{Engine, Value, languages::rego::compiler::Compiler, rvm::vm::RegoVM};
use remuda_workloads::{
    Job, Sample,
    policy::{self, Call},
};
use serde_json::json;

const RULE: &str = "data.gate.allow";
const POLICY: &str = "
package gate
import rego.v1
default allow := false
allow if {
    terms := data.tools[input.tool]
    input.role == terms.role
    startswith(input.arguments.path, terms.folder)
}
";

pub(crate) fn measure(job: Job, on_vm: bool) -> Result<Sample> {
    let terms = |(tool, role, folder)| (tool, json!({"role": role, "folder": folder}));
    let tools: serde_json::Map<_, _> = policy::rules(job).map(terms).collect();
    let table: Value = serde_json::from_value(json!({"tools": tools}))?;
    let mut engine = Engine::new();
    engine.add_policy("gate.rego".into(), POLICY.into())?;
    engine.add_data(table.clone())?;
    let allowed = Value::from(true);
    if !on_vm {
        return policy::measure(job, |call| {
            engine.set_input(input(call)?);
            Ok(engine.eval_rule(RULE.into())? == allowed)
        });
    }
    let compiled = engine.compile_with_entrypoint(&RULE.into())?;
    let mut vm = RegoVM::new();
    vm.load_program(Compiler::compile_from_policy(&compiled, &[RULE])?);
    vm.set_data(table)?;
    policy::measure(job, |call| {
        vm.set_input(input(call)?);
        Ok(vm.execute()? == allowed)
    })
}

fn input(Call { role, tool, arguments, .. }: &Call) -> Result<Value> {
    Value::from_json_str(&format!(r#"{{"role":{role},"tool":"{tool}","arguments":{arguments}}}"#))
}
