//! `engine`, tested with an executor that plays recorded events. See `../streams/site.yml`.

mod applies;
mod edits;
mod plans;
mod policy;
mod replays;
mod resource;
mod scripted;
mod unmanaged;
