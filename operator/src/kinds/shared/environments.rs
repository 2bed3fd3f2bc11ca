//! Finding the Environment that an object refers to.

use homelab_api::{ObjectName, Reason, kinds::environment::Environment};

use crate::{
    kinds::Pass,
    runtime::{Halt, Outcome},
};

/// The Environment that the pass's object refers to, if that object's namespace may use it.
pub async fn admitting(pass: &Pass, name: &ObjectName) -> Outcome<Environment> {
    let (environment, namespace) = (pass.need::<Environment>(name).await?, pass.owner().address.object.namespace);
    if !environment.admits(&namespace) {
        let message = format!("Environment {name} does not list {namespace} in its allowedNamespaces");
        return Err(Halt::stalled(Reason::NotAllowed, message));
    }
    Ok(environment)
}

/// Like [`admitting`], and the object's children become part of it.
pub async fn join(pass: &Pass, name: &ObjectName) -> Outcome<Environment> {
    admitting(pass, name).await.inspect(|_| pass.belongs_to(name.clone()))
}
