use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proto::{CodecError, Type, Value, json, msgpack};
use serde_json::json;

fn any_type() -> impl Strategy<Value = Type> {
    let leaf = prop::sample::select(vec![Type::Bool, Type::Number, Type::String, Type::Dynamic]);
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::list),
            inner.clone().prop_map(Type::map),
            inner.clone().prop_map(|element| Type::Set(Box::new(element))),
            prop::collection::vec(inner.clone(), 0..4).prop_map(Type::Tuple),
            prop::collection::btree_map(".{0,4}", inner, 0..4).prop_map(Type::Object),
        ]
    })
}

fn value_of(ty: &Type, dynamics_left: u8) -> BoxedStrategy<Value> {
    let inner = |ty| value_of(ty, dynamics_left);
    let known = match ty {
        Type::Bool => any::<bool>().prop_map(Value::Bool).boxed(),
        Type::Number => r"-?[1-9][0-9]{0,30}(\.[0-9]{0,20}[1-9])?".prop_map(|n| number(&n)).boxed(),
        Type::String => any::<String>().prop_map(Value::String).boxed(),
        Type::Dynamic if dynamics_left == 0 => Just(Value::Null).boxed(),
        Type::Dynamic => typed_value(dynamics_left - 1)
            .prop_map(|(ty, value)| Value::Dynamic(ty, Box::new(value)))
            .boxed(),
        Type::List(element) | Type::Set(element) => {
            prop::collection::vec(inner(element), 0..3).prop_map(Value::List).boxed()
        }
        Type::Map(element) => {
            prop::collection::btree_map(".{0,4}", inner(element), 0..3).prop_map(Value::Map).boxed()
        }
        Type::Tuple(types) => {
            types.iter().map(inner).collect::<Vec<_>>().prop_map(Value::List).boxed()
        }
        Type::Object(fields) => {
            let entries = fields.iter().map(|(name, ty)| (Just(name.clone()), inner(ty)));
            let entries: Vec<_> = entries.collect();
            entries.prop_map(|entries| Value::Map(entries.into_iter().collect())).boxed()
        }
    };
    prop_oneof![1 => Just(Value::Null), 1 => Just(Value::Unknown), 8 => known].boxed()
}

fn typed_value(dynamics_left: u8) -> impl Strategy<Value = (Type, Value)> {
    any_type().prop_flat_map(move |ty| (Just(ty.clone()), value_of(&ty, dynamics_left)))
}

fn number(text: &str) -> Value {
    Value::Number(text.parse().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::with_cases(512)
    })]

    #[test]
    fn values_survive_a_round_trip((ty, value) in typed_value(2)) {
        let bytes = msgpack::encode(&value, &ty).unwrap();
        prop_assert_eq!(msgpack::decode(&bytes, &ty), Ok(value));
    }

    #[test]
    fn types_survive_a_round_trip(ty in any_type()) {
        prop_assert_eq!(Type::from_json(&ty.to_json()), Ok(ty));
    }

    #[test]
    fn cut_bytes_are_an_error((ty, value) in typed_value(2), cut: prop::sample::Index) {
        let bytes = msgpack::encode(&value, &ty).unwrap();
        prop_assert!(msgpack::decode(&bytes[..cut.index(bytes.len())], &ty).is_err());
    }

    #[test]
    fn damaged_bytes_are_an_error_or_a_value_of_the_type(
        (ty, value) in typed_value(2),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = msgpack::encode(&value, &ty).unwrap();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(decoded) = msgpack::decode(&bytes, &ty) {
            prop_assert!(msgpack::encode(&decoded, &ty).is_ok());
        }
    }

    #[test]
    fn noise_is_an_error_or_a_value_of_the_type(ty in any_type(), bytes: Vec<u8>) {
        let from_state = json::parse(&bytes).and_then(|json| json::decode(&json, &ty));
        for decoded in [msgpack::decode(&bytes, &ty), from_state].into_iter().flatten() {
            prop_assert!(msgpack::encode(&decoded, &ty).is_ok());
        }
    }
}

#[test]
fn numbers_arrive_as_integers_floats_or_strings() {
    let cases: [(&[u8], &str); 4] = [
        (b"\x2a", "42"),
        (b"\xcb\x3f\xf8\0\0\0\0\0\0", "1.5"),
        (b"\xa30.1", "0.1"),
        (b"\xb418446744073709551616", "18446744073709551616"),
    ];
    for (bytes, text) in cases {
        assert_eq!(msgpack::decode(bytes, &Type::Number), Ok(number(text)));
    }
    assert_eq!(msgpack::decode(b"\xa30.1", &Type::String), Ok("0.1".into()));
}

#[test]
fn refined_unknowns_are_unknown_at_any_depth() {
    let decoded =
        msgpack::decode(b"\x92\xd4\0\0\xc7\x03\x0c\x81\x01\xc2", &Type::list(Type::String));
    assert_eq!(decoded, Ok(Value::List(vec![Value::Unknown, Value::Unknown])));
}

#[test]
fn hostile_sizes_are_errors() {
    assert_eq!(msgpack::decode(&[0x91; 100_000], &Type::Dynamic), Err(CodecError::TooDeep));
    assert_eq!(json::parse(&[b'['; 100_000]), Err(CodecError::TooDeep));
    assert!(msgpack::decode(b"\xdd\xff\xff\xff\xff", &Type::list(Type::Bool)).is_err());
}

#[test]
fn state_keeps_large_numbers_and_gains_new_attributes() {
    let ty = Type::object([("vars", Type::Dynamic), ("added", Type::Bool)]);
    let stored = br#"{"vars": {"type": "number", "value": 18446744073709551617}}"#;
    let state = json::decode(&json::parse(stored).unwrap(), &ty).unwrap();
    assert_eq!(state.to_plain().to_string(), r#"{"added":null,"vars":18446744073709551617}"#);
    assert_eq!(json::decode(&json!({"gone": 1}), &ty), Err(CodecError::Attribute("gone".into())));
}

#[test]
fn a_whole_number_sent_as_a_float_keeps_every_digit() {
    let bytes = [&[0xcb][..], &2_f64.powi(64).to_be_bytes()].concat();
    let value = msgpack::decode(&bytes, &Type::Number).unwrap();
    assert_eq!(value.to_plain().to_string(), "18446744073709551616");
}
