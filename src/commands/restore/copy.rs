//! `restore --to`: asks for copies, and changes nothing else.
use std::path::{Path, PathBuf};

use super::{request::Request, rewind::oldest};
use crate::{
    apply::copy::Copier,
    history::{catalogue::Catalogue, item::PartRole, packs},
    openclaw::inventory::Inventory,
    report::restore::RestoreReport,
    support::{
        error::{At, Problem, Result},
        paths::{folder_of, name_of},
    },
};

pub fn write(
    target: &Path,
    inventories: &[Inventory],
    catalogues: &[Vec<Catalogue>],
    requests: &[Request],
    report: &mut RestoreReport,
) -> Result<()> {
    let count: usize = requests
        .iter()
        .map(|request| request.archived.len() + request.rewrites.len())
        .sum();
    if count == 0 {
        return Err(Problem::new(
            "",
            "that is in its place, and no backup or archive holds it",
        )
        .hint("`ocm restore --list` shows what can be copied"));
    }
    let is_folder =
        count > 1 || target.is_dir() || target.as_os_str().as_encoded_bytes().ends_with(b"/");
    let folder = std::path::absolute(if is_folder { target } else { folder_of(target) })
        .at(target, "find it")?;
    let folder = folder.canonicalize().unwrap_or(folder);
    let is_imported_from = |inventory: &Inventory| {
        let databases = inventory
            .stores
            .iter()
            .filter(|store| store.database().is_some());
        databases
            .map(|store| inventory.state.root.join("agents").join(&store.agent))
            .any(|agent| folder.starts_with(agent))
    };
    if inventories.iter().any(is_imported_from) {
        return Err(
            Problem::wrong_call("OpenClaw would import a transcript from there")
                .in_file(target)
                .hint("choose a place outside agents/"),
        );
    }

    let copier = Copier {
        target,
        is_folder,
        dry_run: report.dry_run,
    };
    let remark = |path: PathBuf| Some(format!("copied to {}", path.display()));
    for ((inventory, catalogues), request) in inventories.iter().zip(catalogues).zip(requests) {
        for change in request.rewrites.iter().map(|chain| oldest(chain)) {
            let name = change.store.file_name(&change.path, &change.id);
            let result = copier.copy(&name, |out| change.backup.unpack(&inventory.state, out));
            let run = name_of(folder_of(&change.backup.path));
            let remark = |path: PathBuf| {
                Some(format!(
                    "copied to {} as it was before run {run}",
                    path.display()
                ))
            };
            report.note(
                &change.agent,
                &change.id,
                &inventory.state.root.join(&change.backup.path),
                result.map(remark),
            );
        }
        for (at, catalogue) in catalogues.iter().enumerate() {
            let items: Vec<_> = request
                .archived
                .iter()
                .filter(|archived| archived.catalogue == at)
                .map(|archived| &catalogue.items[archived.item])
                .collect();
            let results = packs::read_each(catalogue, &items, |at, contents| {
                let main = items[at]
                    .parts
                    .iter()
                    .position(|part| part.role == PartRole::Main)
                    .unwrap_or(0);
                let (part, content) = items[at]
                    .parts
                    .get(main)
                    .zip(contents.get(main))
                    .ok_or_else(|| Problem::new(&catalogue.folder, "it lists no file for that"))?;
                copier.copy(name_of(&part.path), |out| {
                    out.write_all(content).at(target, "write it")
                })
            });
            items.iter().zip(results).for_each(|(item, result)| {
                report.note(&item.agent, &item.id, &catalogue.folder, result.map(remark))
            });
        }
    }
    report.is_copy = true;
    Ok(())
}
