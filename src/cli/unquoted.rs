//! A parser for values that may hold a secret. clap's own errors quote the value, and cron mails those.
use std::{ffi::OsStr, marker::PhantomData, str::FromStr};

use clap::{Arg, Command, Error, builder::TypedValueParser, error::ErrorKind};

#[derive(Clone)]
pub struct Unquoted<T>(PhantomData<T>);

pub fn unquoted<T>() -> Unquoted<T> {
    Unquoted(PhantomData)
}

impl<T: FromStr<Err = String> + Clone + Send + Sync + 'static> TypedValueParser for Unquoted<T> {
    type Value = T;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, value: &OsStr) -> Result<T, Error> {
        let flag = arg.and_then(Arg::get_long).unwrap_or_default();
        value.to_string_lossy().parse().map_err(|cause| {
            let message = format!("invalid value for --{flag}: {cause}");
            command.clone().error(ErrorKind::ValueValidation, message)
        })
    }
}
