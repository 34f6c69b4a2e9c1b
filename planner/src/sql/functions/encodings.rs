//! The functions of hashes, Base64 and JSON.

use weir_engine::expr::{Encodings, Expr, Function, Json, JsonPath};
use weir_engine::types::DataType::{self, Binary, Int, Long, String};

use super::UnboundCall;
use crate::schema::ddl::{declared_columns, declared_type};
use crate::sql::literal;
use crate::{Error, Result};

/// The names of the functions that [`bind`] handles, separated by spaces.
pub const NAMES: &str = "base64 from_json get_json_object md5 sha2 unbase64 xxhash64";

/// Binds a call of one of [`NAMES`].
pub fn bind(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (function, parameters, result): (_, &[DataType], _) = match call.name {
        "base64" => (Function::Encodings(Encodings::Base64), &[Binary], String),
        "from_json" => {
            let schema = call.constant_text(1)?.unwrap_or_default();
            (Function::Json(Json::Parse), &[String], json_type(&schema)?)
        }
        "get_json_object" => match call.constant_text(1)? {
            Some(path) => (Function::Json(Json::Get(JsonPath::parse(&path)?)), &[String], String),
            None => return Ok(literal::null_of(&String)),
        },
        "md5" => (Function::Encodings(Encodings::Md5), &[Binary], String),
        "sha2" => (Function::Encodings(Encodings::Sha2), &[Binary, Int], String),
        "unbase64" => (Function::Encodings(Encodings::UnBase64), &[String], Binary),
        "xxhash64" if call.args.is_empty() => return Err(call.wrong_count()),
        "xxhash64" => {
            let types = Vec::from_iter(call.args.iter().map(|arg| arg.data_type.clone()));
            if types.iter().any(|own| matches!(own, DataType::Map(..))) {
                return Err(Error::spark("DATATYPE_MISMATCH.HASH_MAP_TYPE", "a map has no hash"));
            }
            return call.apply(Function::XxHash64, &types, Long);
        }
        _ => return Err(call.unbound()),
    };
    call.apply(function, parameters, result)
}

/// Parses the schema argument of `from_json`: a type such as `array<int>`, or a list of columns.
fn json_type(schema: &str) -> Result<DataType> {
    let data_type = match declared_type(schema) {
        Ok(declared) => declared.data_type(),
        Err(_) => DataType::Struct(declared_columns(schema)?.fields().into()),
    };
    if data_type.is_atomic() || !Json::parses_to(&data_type) {
        return Err(Error::unsupported(format!(
            "from_json to {data_type}. It gives structs, arrays and maps of numbers, strings and booleans; read other values as strings, and cast them"
        )));
    }
    Ok(data_type)
}
