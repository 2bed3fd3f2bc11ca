//! GenerateSecret: a Secret with random values.

mod plan;
mod types;

use kube::ResourceExt;
use types::Facts;
pub use types::GenerateSecret;

use crate::{
    frame::{Kind, Outcome, Pass, crd::Naming},
    secret,
    types::ObjectName,
};

impl Kind for GenerateSecret {
    type Facts = Facts;
    const NAMING: Naming = Naming::Object(253);

    async fn reconcile(&self, pass: &Pass, _: &mut Facts) -> Outcome {
        let name = ObjectName::of(self);
        let rotate = self.annotations().get(plan::ROTATE).map(String::as_str);
        let kept = pass.own_secret(&name).await?;
        let rotated = kept.annotation(plan::ROTATED).map(ToOwned::to_owned);
        plan::check(&self.spec.fields, rotate, rotated.as_deref())?;
        let data = plan::values(&self.spec.fields, kept.into_data(), rotate, rotated.as_deref(), &mut rand::rng());
        let mut child = secret::child(&name, data.iter().map(|(key, value)| (key.as_str(), value)));
        if let Some(entries) = rotate {
            child = child.annotated(plan::ROTATED, entries);
        }
        pass.apply(&child).await.map(drop)
    }
}
