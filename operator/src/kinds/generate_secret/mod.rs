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
        let (fields, lasting) = (&self.spec.fields, pass.lasting_secret(&name).await?);
        let rotated = lasting.values.annotation(plan::ROTATED);
        plan::check(fields, rotate, rotated)?;
        let mut kept = lasting.values.clone().into_data();
        if lasting.live.exists() {
            // A key that was taken out of both the list and the Secret is meant to go.
            kept.retain(|key, _| lasting.live.bytes(key).is_some() || fields.iter().any(|field| *field.name == **key));
        }
        let data = plan::values(fields, kept.clone(), rotate, rotated, &mut rand::rng());
        if fields.iter().any(|field| field.value.is_none() && data.get(&*field.name) != kept.get(&*field.name)) {
            lasting.begin_generating()?;
        }
        let data = data.iter().map(|(key, value)| (key.as_str(), value));
        lasting.record(data.clone(), rotate.map(|entries| (plan::ROTATED, entries))).await?;
        let mut child = secret::child(&name, data);
        if let Some(entries) = rotate {
            child = child.annotated(plan::ROTATED, entries);
        }
        pass.apply(&child).await.map(drop)
    }
}
