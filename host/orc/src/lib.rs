//! An ORC writer whose files Hive accepts as transactional.
