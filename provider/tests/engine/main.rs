//! `engine`, tested with an executor that plays recorded events. See `../streams/site.yml`.

mod adoptions;
mod applies;
mod edits;
mod plans;
mod policy;
mod rechecks;
mod replays;
mod resource;
mod scripted;
mod unmanaged;
