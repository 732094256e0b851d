//! What every record can do, and the macro that declares one.

use jiff::Timestamp;

use crate::Value;

/// One kind of observation, sent as one OTLP log record.
pub trait Record: Default {
    /// The OTLP event name.
    const EVENT: &'static str;

    /// A record at `time` with every field empty.
    fn at(time: Timestamp) -> Self;

    fn time(&self) -> Timestamp;

    /// Calls `visit` with the attribute name and value of each field that is set.
    fn for_each_attribute<'a>(&'a self, visit: impl FnMut(&'static str, Value<'a>));

    /// Sets the field named `key`. Unknown keys are ignored, which lets a newer exporter talk
    /// to an older receiver.
    fn set_attribute(&mut self, key: &str, value: &Value<'_>) -> Result<(), InvalidField>;
}

/// An attribute whose value does not fit its field.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key} is not {expected}")]
pub struct InvalidField {
    pub key: &'static str,
    pub expected: &'static str,
}

/// A type that a record's field can have. Empty text, `false` and `None` are not sent.
pub trait Field: Sized {
    const EXPECTED: &'static str;

    fn to_value(&self) -> Option<Value<'_>>;

    fn from_value(value: &Value<'_>) -> Option<Self>;
}

impl Field for String {
    const EXPECTED: &'static str = "text";

    fn to_value(&self) -> Option<Value<'_>> {
        (!self.is_empty()).then(|| self.as_str().into())
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.as_text().map(str::to_owned)
    }
}

impl Field for u64 {
    const EXPECTED: &'static str = "a whole number, zero or more";

    fn to_value(&self) -> Option<Value<'_>> {
        Some(Value::Int(i64::try_from(*self).unwrap_or(i64::MAX)))
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.as_count()
    }
}

impl Field for f64 {
    const EXPECTED: &'static str = "a finite number";

    fn to_value(&self) -> Option<Value<'_>> {
        Some(Value::Double(*self))
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.as_number()
    }
}

impl Field for bool {
    const EXPECTED: &'static str = "true or false";

    fn to_value(&self) -> Option<Value<'_>> {
        self.then_some(Value::Bool(true))
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        value.as_bool()
    }
}

impl Field for Timestamp {
    const EXPECTED: &'static str = "a time in Unix milliseconds";

    /// One that [`Self::from_value`] refuses is left out, or it would cost the whole record.
    fn to_value(&self) -> Option<Value<'_>> {
        let is_readable =
            (0..Self::MAX.as_second()).contains(&self.as_second()) && self.subsec_nanosecond() >= 0;
        is_readable.then(|| Value::Int(self.as_millisecond()))
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        Self::from_millisecond(value.as_count()?.try_into().ok()?).ok()
    }
}

impl<T: Field> Field for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn to_value(&self) -> Option<Value<'_>> {
        self.as_ref()?.to_value()
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        T::from_value(value).map(Some)
    }
}

/// Declares a record: its event name, and each field with its attribute name.
macro_rules! record {
    (
        $(#[$meta:meta])*
        $name:ident = $event:literal {
            $($(#[$field_meta:meta])* $field:ident: $type:ty = $key:literal,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct $name {
            pub time: jiff::Timestamp,
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $crate::Record for $name {
            const EVENT: &'static str = $event;

            fn at(time: jiff::Timestamp) -> Self {
                Self { time, ..Self::default() }
            }

            fn time(&self) -> jiff::Timestamp {
                self.time
            }

            fn for_each_attribute<'a>(
                &'a self,
                mut visit: impl FnMut(&'static str, $crate::Value<'a>),
            ) {
                $(if let Some(value) = $crate::Field::to_value(&self.$field) {
                    visit($key, value);
                })*
            }

            fn set_attribute(
                &mut self,
                key: &str,
                value: &$crate::Value<'_>,
            ) -> Result<(), $crate::InvalidField> {
                match key {
                    $($key => {
                        self.$field = $crate::Field::from_value(value).ok_or($crate::InvalidField {
                            key: $key,
                            expected: <$type as $crate::Field>::EXPECTED,
                        })?;
                    })*
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

pub(crate) use record;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::otlp::from_attributes;
    use crate::records::Request;

    #[test]
    fn a_time_out_of_range_does_not_cost_a_request_its_tokens() {
        let now = "2026-08-12T09:00:00Z".parse().unwrap();
        let sound = Request { output_tokens: 7, ended_at: Some(now), ..Request::at(now) };
        for odd in ["1969-12-31T23:59:59Z", "1969-12-31T23:59:59.9Z", "9999-12-30T22:00:00.5Z"] {
            let odd = Some(odd.parse().unwrap());
            let sent = Request { started_at: odd, prompted_at: odd, ..sound.clone() };
            let mut attributes = Vec::new();
            sent.for_each_attribute(|key, value| attributes.push((key, value)));
            let read = from_attributes(now, attributes.iter().map(|(key, value)| (*key, value)));
            assert_eq!(read, Ok(sound.clone()));
        }
    }
}
