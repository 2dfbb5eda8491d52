//! `restore --to`: writes copies, which never overwrite a file, and changes nothing else.
use std::{io, path::Path};

use super::{
    outcomes::{Outcomes, Undone},
    rewind::oldest,
};
use crate::{
    apply::{
        disk::{self, Writing},
        rewrite::Out,
    },
    history::{catalogue::Catalogue, packs},
    openclaw::{
        inventory::Inventory,
        state::Owner,
        store::{Attributes, export::PartRole},
    },
    plan::restore::request::RestoreRequest,
    support::{
        error::{At, Problem, Result},
        paths::{folder_of, name_of, real},
    },
};

pub struct Copier<'a> {
    target: &'a Path,
    is_folder: bool,
    dry_run: bool,
}

impl<'a> Copier<'a> {
    pub fn new(
        target: &'a Path,
        inventories: &[Inventory],
        requests: &[RestoreRequest],
        dry_run: bool,
    ) -> Result<Self> {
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
        let is_folder = count > 1 || target.is_dir() || target.to_string_lossy().ends_with('/');
        let folder = real(
            &std::path::absolute(if is_folder { target } else { folder_of(target) })
                .at(target, "find it")?,
        );
        if inventories
            .iter()
            .any(|inventory| inventory.imports_from(&folder))
        {
            return Err(
                Problem::wrong_call("OpenClaw would import a transcript from there")
                    .in_file(target)
                    .hint("choose a place outside agents/"),
            );
        }
        Ok(Self {
            target,
            is_folder,
            dry_run,
        })
    }

    pub fn copy_all(
        &self,
        inventory: &Inventory,
        catalogues: &[Catalogue],
        request: &RestoreRequest,
        outcomes: &mut Outcomes,
    ) {
        for change in request.rewrites.iter().map(|chain| oldest(chain)) {
            let backup = &change.backup;
            let remark = format!(" as it was before run {}", name_of(folder_of(&backup.path)));
            let name = change.store.file_name(&change.path, &change.id);
            let copied = self.copy(&name, &remark, |out| backup.unpack(&inventory.state, out));
            outcomes.note(
                &change.agent,
                &change.id,
                &backup.file(&inventory.state),
                copied,
            );
        }
        for (at, catalogue) in catalogues.iter().enumerate() {
            let items: Vec<_> = request
                .items_of(at)
                .map(|number| &catalogue.items[number])
                .collect();
            let results = packs::read_each(catalogue, &items, |at, contents| {
                let main = items[at].position_of(PartRole::Main).unwrap_or(0);
                let content = contents
                    .get(main)
                    .ok_or_else(|| Problem::new(&catalogue.folder, "it lists no file for that"))?;
                self.copy(name_of(&items[at].parts[main].path), "", |out| {
                    out.write_all(content).at(self.target, "write it")
                })
            });
            for (item, copied) in items.iter().zip(results) {
                outcomes.note(&item.agent, &item.id, &catalogue.folder, copied);
            }
        }
    }

    fn copy(
        &self,
        name: &str,
        remark: &str,
        write: impl FnOnce(Out) -> Result<()>,
    ) -> Result<Undone> {
        let path = if self.is_folder {
            self.target.join(name.replace('/', "_"))
        } else {
            self.target.to_owned()
        };
        if path.symlink_metadata().is_ok() {
            return Err(
                Problem::new(&path, "it exists, and a copy never overwrites a file")
                    .hint("choose another path"),
            );
        }
        if self.dry_run {
            write(&mut io::sink())?;
        } else {
            let caller = Owner {
                uid: rustix::process::geteuid().as_raw(),
                gid: rustix::process::getegid().as_raw(),
            };
            disk::ensure_folder(folder_of(&path))?;
            let mut file = Writing::new_in(folder_of(&path))?;
            write(&mut file)?;
            let staged = file.finish(&path, Attributes::private(caller))?;
            staged.sync()?;
            staged.create()?;
        }
        Ok(Undone::Now(Some(format!(
            "copied to {}{remark}",
            path.display()
        ))))
    }
}
