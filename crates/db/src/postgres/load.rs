//! Filling an empty database, in one transaction.

use std::pin::Pin;

use deadpool_postgres::{Object, Transaction};
use tokio_postgres::IsolationLevel;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use super::{session, transaction::lock_key, value};
use crate::value::{Kind, Param, Value};
use crate::{Error, Result, migrate};

const NO_TIMEOUTS: &str =
    "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0";

const TABLES: &str = "SELECT quote_ident(tablename) FROM pg_tables
                      WHERE schemaname = current_schema() ORDER BY tablename";

/// For each foreign key, the statements that remove it and put it back.
const REFERENCES: &str = "
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                  conrelid::regclass, conname, pg_get_constraintdef(pg_constraint.oid))
    FROM pg_constraint JOIN pg_namespace ON pg_namespace.oid = connamespace
    WHERE contype = 'f' AND nspname = current_schema()";

pub(crate) struct Load<'a> {
    transaction: Transaction<'a>,
    references: Vec<String>,
}

impl<'a> Load<'a> {
    /// Makes the tables with `script`, and sets their foreign keys aside so that rows can come in
    /// any order.
    pub async fn begin(client: &'a mut Object, script: &str) -> Result<Self> {
        let transaction = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
        let transaction = transaction.read_only(false).start().await?;
        transaction.batch_execute(session::FOR_TRANSACTION).await?;
        transaction.batch_execute(NO_TIMEOUTS).await?;
        // A node that starts meanwhile waits, and then finds everything.
        transaction
            .execute("SELECT pg_advisory_xact_lock($1)", &[&lock_key(migrate::LOCK)])
            .await?;
        let mut load = Self { transaction, references: Vec::new() };
        if let Some(table) = load.tables().await?.into_iter().next() {
            return Err(Error::NotEmpty(table));
        }
        load.transaction.batch_execute(script).await?;
        for row in load.transaction.query(REFERENCES, &[]).await? {
            load.transaction.batch_execute(row.try_get(0)?).await?;
            load.references.push(row.try_get(1)?);
        }
        Ok(load)
    }

    pub async fn tables(&self) -> Result<Vec<String>> {
        let rows = self.transaction.query(TABLES, &[]).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// Replaces what a migration put in the table, such as the event counter's first value.
    pub async fn writer(&self, table: &str) -> Result<Writer> {
        self.transaction.batch_execute(&format!("DELETE FROM {table}")).await?;
        let shape = self.transaction.prepare(&format!("SELECT * FROM {table}")).await?;
        let (columns, types): (Vec<_>, Vec<_>) =
            shape.columns().iter().map(|it| (it.name().to_owned(), it.type_().clone())).unzip();
        let sink = self.transaction.copy_in(&format!("COPY {table} FROM STDIN BINARY")).await?;
        Ok(Writer { copy: Box::pin(BinaryCopyInWriter::new(sink, &types)), columns, types })
    }

    pub async fn count(&self, table: &str) -> Result<i64> {
        let query = format!("SELECT COUNT(*) FROM {table}");
        Ok(self.transaction.query_one(&query, &[]).await?.try_get(0)?)
    }

    /// Checks every reference, and gives the planner its first statistics.
    pub async fn restore_references(&self) -> Result<()> {
        for table in self.tables().await? {
            self.transaction.batch_execute(&format!("ANALYZE {table}")).await?;
        }
        Ok(self.transaction.batch_execute(&self.references.join(";")).await?)
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.transaction.commit().await?)
    }
}

/// Streams rows into one table.
pub(crate) struct Writer {
    copy: Pin<Box<BinaryCopyInWriter>>,
    pub columns: Vec<String>,
    types: Vec<Type>,
}

impl Writer {
    /// `row` has a value for each of `columns`.
    pub async fn write(&mut self, row: Vec<Value<'_>>) -> Result<()> {
        let values = row.into_iter().zip(&self.types).map(|(value, column)| {
            let kind = if *column == Type::INT8 { Kind::Integer } else { Kind::Text };
            value::encode(&Param { kind, value })
        });
        Ok(self.copy.as_mut().write_raw(values).await?)
    }

    pub async fn finish(mut self) -> Result<()> {
        Ok(self.copy.as_mut().finish().await.map(drop)?)
    }
}
