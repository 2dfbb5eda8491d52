#[cfg(not(unix))]
compile_error!(
    "ocm does not run on Windows itself. Install it in WSL2, beside OpenClaw: https://learn.microsoft.com/windows/wsl/install"
);

#[cfg(not(unix))]
fn main() {}

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use_built_in_name_services();
    share_one_heap_where_memory_is_limited();
    ocm::run(ocm::cli::Cli::parse_as_called(), ocm::Env::of_process()).into()
}

/// A static glibc would load the host's modules for looking up names, which were built for another glibc.
#[cfg(unix)]
fn use_built_in_name_services() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in [
            (c"hosts", c"files dns"),
            (c"passwd", c"files"),
            (c"group", c"files"),
        ] {
            // SAFETY: both strings are static and end in a NUL, and no other thread runs yet.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// glibc gives each thread a heap of its own. That is faster, but what one has freed is of no use to the others.
#[cfg(unix)]
fn share_one_heap_where_memory_is_limited() {
    #[cfg(target_env = "gnu")]
    {
        use rustix::process::{Resource, getrlimit};
        if getrlimit(Resource::Data).current.is_some() {
            // SAFETY: no other thread runs yet.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
        }
    }
}
