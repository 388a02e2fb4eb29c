//! Which files a session may read and write.

use std::path::{Component, Path, PathBuf};

use freshet_connectors::file;
use freshet_plan::{Location, RelationId};
use freshet_sql::{Catalog, Code};

#[derive(Clone, Debug, Default)]
pub enum FileAccess {
    #[default]
    Anywhere,
    /// Inside this directory, whose path has no links.
    Within(PathBuf),
    Nowhere,
}

impl FileAccess {
    /// Refuses a path or glob that leads outside, by `..` or by a link.
    pub(super) fn check(&self, pattern: &Path) -> Result<(), String> {
        let root = match self {
            Self::Anywhere => return Ok(()),
            Self::Within(root) => root,
            Self::Nowhere => return Err("FILE is off; start the server with --files DIR".into()),
        };
        let is_inside = |path: &Path| {
            // A link to nothing is not resolved, and may come to lead anywhere.
            let resolved = without_links(path);
            resolved.starts_with(root) && !resolved.ancestors().any(Path::is_symlink)
        };
        let climbs = pattern.components().any(|part| part == Component::ParentDir);
        let matches = || file::expand(pattern).unwrap_or_default();
        let allowed = pattern.starts_with(root)
            && !climbs
            && is_inside(pattern)
            && matches().iter().all(|path| is_inside(path));
        allowed.then_some(()).ok_or_else(|| "FILE must stay inside the --files directory".into())
    }

    /// Checks the files that are about to be read, since a link may have appeared among them.
    /// Those that the operator's script has named elsewhere are not confined.
    pub(super) fn check_sources(
        &self,
        relations: impl FnOnce() -> Vec<RelationId>,
        catalog: &Catalog,
    ) -> freshet_sql::Result<()> {
        let Self::Within(root) = self else { return Ok(()) };
        for relation in relations().into_iter().filter_map(|id| Some(&catalog.get(id)?.relation)) {
            if let Some(Location::File { path, .. }) =
                relation.storage.as_ref().map(|s| &s.location)
                && path.starts_with(root)
            {
                self.check(path).map_err(|why| {
                    let message = format!("cannot read \"{}\": {why}", relation.name);
                    freshet_sql::Error::new(Code::InvalidProperty, message)
                })?;
            }
        }
        Ok(())
    }
}

/// The path with links and `..` resolved in as much of it as exists.
pub(super) fn without_links(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
