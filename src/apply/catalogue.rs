//! Writes `archived_sessions.json`, durably. A file that `ocm` did not write gets another name first.
use std::path::Path;

use super::{
    disk::{self, Staged},
    run::Run,
};
use crate::{
    history::{
        catalogue::{Catalogue, FILE_NAME, Listed},
        item::Item,
    },
    openclaw::store::Attributes,
    support::error::Result,
};

pub fn save(run: &Run, catalogue: &mut Catalogue) -> Result<()> {
    let listed = if catalogue.is_foreign {
        Listed::Foreign(Vec::new())
    } else {
        Listed::Nothing
    };
    extend(run, &catalogue.folder, &listed, catalogue.items.iter())?;
    catalogue.is_foreign = false;
    Ok(())
}

pub fn extend<'a>(
    run: &Run,
    folder: &Path,
    listed: &'a Listed,
    more: impl Iterator<Item = &'a Item>,
) -> Result<()> {
    let path = folder.join(FILE_NAME);
    let staged = Staged::written(&path, Attributes::private(run.state.owner), |out| {
        listed.write_with(more, out)
    })?;
    if let Listed::Text(bytes, _) = listed {
        bytes.ensure_whole(&path)?;
    }
    staged.sync()?;
    if matches!(listed, Listed::Foreign(_)) {
        disk::rename(
            &path,
            &path.with_extension(format!("before-{}.json", run.id)),
        )?;
    }
    staged.replace()?;
    disk::sync(folder)
}
