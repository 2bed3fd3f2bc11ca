//! Checks traffic against Authentik's OpenAPI schemas.

use std::{collections::HashMap, sync::LazyLock};

use serde_json::{Value, json};

pub struct Schema(Value);

static OLD: LazyLock<Option<Schema>> = LazyLock::new(|| Schema::load("2025.6.4"));
static NEW: LazyLock<Option<Schema>> = LazyLock::new(|| Schema::load("2026.8.3"));

pub struct Exchange<'a> {
    pub method: &'a str,
    /// Below `/api/v3`.
    pub path: &'a str,
    pub query: &'a HashMap<String, String>,
    pub request: &'a Value,
    pub status: u16,
    pub reply: &'a Value,
}

impl Schema {
    pub fn of(modern: bool) -> Option<&'static Self> {
        if modern { NEW.as_ref() } else { OLD.as_ref() }
    }

    fn load(version: &str) -> Option<Self> {
        let path = super::schemas("authentik")?.join(format!("authentik-openapi-{version}.json"));
        let mut document: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        for (name, schema) in document["components"]["schemas"].as_object_mut().unwrap() {
            to_json_schema(schema);
            if schema["properties"].is_object() {
                schema["additionalProperties"] = json!(false);
                // The stand-in's replies have only some of the fields, but each with its real name and type.
                if !name.ends_with("Request") {
                    schema["required"] = json!([]);
                }
            }
        }
        Some(Self(document))
    }

    pub fn check(&self, exchange: &Exchange) -> Result<(), String> {
        let fits = |template: &str| {
            let (wanted, given): (Vec<_>, Vec<_>) = (template.split('/').collect(), exchange.path.split('/').collect());
            wanted.len() == given.len()
                && wanted.iter().zip(given).all(|(wanted, given)| wanted.starts_with('{') || *wanted == given)
        };
        let paths = self.0["paths"].as_object().unwrap();
        let mut operations =
            paths.iter().filter(|(template, _)| fits(template)).map(|(_, item)| &item[exchange.method.to_lowercase()]);
        let operation = operations.find(|operation| operation.is_object()).ok_or("no such operation")?;
        let resolve =
            |item: &'_ Value| item["$ref"].as_str().and_then(|to| self.0.pointer(&to[1..])).unwrap_or(item).clone();
        let parameters: Vec<_> = operation["parameters"].as_array().into_iter().flatten().map(resolve).collect();
        if let Some(unknown) = exchange.query.keys().find(|key| !parameters.iter().any(|known| known["name"] == **key))
        {
            return Err(format!("no parameter {unknown}"));
        }
        self.validate(&operation["requestBody"], exchange.request)?;
        if exchange.status < 300 {
            let reply = operation["responses"].get(exchange.status.to_string()).ok_or("no such status")?;
            self.validate(reply, exchange.reply)?;
        }
        Ok(())
    }

    fn validate(&self, message: &Value, body: &Value) -> Result<(), String> {
        let Some(reference) = message["content"]["application/json"]["schema"].get("$ref") else {
            return if body.is_null() { Ok(()) } else { Err("a body where none belongs".into()) };
        };
        let schema = json!({"$ref": reference, "components": self.0["components"]});
        let validator = jsonschema::draft202012::options().should_validate_formats(true).build(&schema).unwrap();
        validator.validate(body).map_err(|error| format!("{error} at {}", error.instance_path()))
    }
}

/// OpenAPI 3.0 says `nullable` where JSON Schema has a type.
fn to_json_schema(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    fields.values_mut().for_each(to_json_schema);
    if fields.remove("nullable") == Some(json!(true)) {
        *schema = json!({"anyOf": [{"type": "null"}, schema]});
    }
}
