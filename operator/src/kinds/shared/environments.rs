//! Finding the Environment that an object refers to.

use homelab_api::{ObjectName, Reason, kinds::environment::Environment};

use crate::{
    kinds::Pass,
    runtime::{Halt, Outcome},
};

/// Fetches the Environment that the pass's object refers to, and fails unless that object's namespace may use it.
pub async fn admitting(pass: &Pass, name: &ObjectName) -> Outcome<Environment> {
    let (environment, namespace) = (pass.need::<Environment>(name).await?, pass.owner().address.object.namespace);
    if !environment.admits(&namespace) {
        let message = format!("Environment {name} does not list {namespace} in its allowedNamespaces");
        return Err(Halt::stalled(Reason::NotAllowed, message));
    }
    Ok(environment)
}

/// Does what [`admitting`] does, and also labels the object's children as part of the Environment.
pub async fn join(pass: &Pass, name: &ObjectName) -> Outcome<Environment> {
    admitting(pass, name).await.inspect(|_| pass.belongs_to(name.clone()))
}
