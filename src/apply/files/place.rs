//! Finds the place of an archived file. Nothing that is there is ever overwritten.
use std::path::{Component, Path, PathBuf};

use crate::{
    apply::{
        disk::{self, Staged},
        run::Run,
    },
    history::{catalogue::FILE_NAME, item::Part},
    openclaw::store::{Attributes, FileKind, INDEX_NAME, Store, export::PartRole, files},
    support::{
        error::{Problem, Result},
        paths::{folder_of, name_of},
    },
};

const COPY_INSTEAD: &str = "write a copy with --to FILE";

/// A stored path is only followed to a session's file, in a store's folder, beside an archive or below the state folder.
pub fn of(part: &Part, store: &Store, root: &Path) -> Result<PathBuf> {
    let path = root.join(&part.path);
    let folder = folder_of(&path);
    let is_allowed = match FileKind::of(name_of(&path), INDEX_NAME) {
        Some(_) if store.has_folder(folder) => true,
        Some(_) if store.is_indexed() && !store.folders().is_empty() => {
            return Ok(store.folders()[0].join(name_of(&path)));
        }
        Some(_) if folder.join("archived").join(FILE_NAME).is_file() => true,
        Some(FileKind::Transcript) => {
            part.path
                .components()
                .all(|component| matches!(component, Component::Normal(_)))
                && folder
                    .ancestors()
                    .find_map(|folder| folder.canonicalize().ok())
                    .is_some_and(|real| real.starts_with(root))
        }
        _ => false,
    };
    if is_allowed && path.ends_with(name_of(&path)) {
        return Ok(path);
    }
    Err(Problem::new(
        &path,
        "the archive names this place, which is not one for this state folder's sessions",
    )
    .hint(COPY_INSTEAD))
}

/// `None` where the part is there already. A side file whose name is taken gets another beside it.
pub fn stage(run: &Run, part: &Part, path: &Path, content: &[u8]) -> Result<Option<Staged>> {
    let path = if path.symlink_metadata().is_err() {
        path.to_owned()
    } else if part.content.starts(&files::read(path)?.transcript) {
        return Ok(None);
    } else if part.role == PartRole::Side {
        path.with_file_name(format!("{}.{}", name_of(path), run.id))
    } else {
        return Err(Problem::new(path, "another file has taken its name")
            .hint(COPY_INSTEAD)
            .needing_attention());
    };
    let own = Attributes::private(run.state.owner);
    let attributes = match part.attributes {
        Some(kept) if kept.uid == own.uid => kept,
        // After a move to another user or machine, the recorded owner means nothing.
        Some(kept) => Attributes {
            uid: own.uid,
            gid: own.gid,
            ..kept
        },
        None => own,
    };
    run.unless_dry(|| {
        disk::ensure_folder(folder_of(&path))?;
        Staged::holding(content, &path, attributes)
    })
}
