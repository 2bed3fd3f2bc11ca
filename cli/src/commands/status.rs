//! `kubectl homelab status`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    session::{Format, Listing, Options, Session},
    status::{self, InstalledNames, Observer, Output, Route, Source, View},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "It shows the whole cluster, unless -n names a namespace. With -o wide it adds each object's \
                        reason and each volume's path.")]
pub struct Args {
    /// Show it again whenever it changes, until interrupted. With -o json, print one line for each change
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    names: InstalledNames,
}

pub async fn run(options: &Options, args: &Args) -> Result<ExitCode> {
    let Session { client, installation, .. } = Session::open(options).await?;
    let (driver_namespace, names) = (installation.namespace, args.names.clone());
    let mut observer = Observer::new(Source { client, route: Route::ApiServer, driver_namespace, names });
    let namespace = options.namespace.clone().filter(|_| !options.all_namespaces);
    observer.view = View { namespace, wide: args.listing.output == Some(Format::Wide) };
    observer.patience = options.request_timeout;
    status::run(observer, Output { watch: args.watch, json: args.listing.output == Some(Format::Json) }).await
}
