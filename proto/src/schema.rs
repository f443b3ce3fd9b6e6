//! The description of a block's attributes.

use crate::{Type, wire};

#[derive(Clone, Debug)]
pub struct Schema {
    /// Terraform stores the version with the state, and passes it to [`crate::Resource::upgrade`].
    pub version: i64,
    pub description: &'static str,
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    pub sensitive: bool,
    /// A write-only attribute takes ephemeral values, and is kept out of the plan.
    pub write_only: bool,
    /// The documentation, in Markdown.
    pub description: &'static str,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Plain(Type),
    /// The attributes of a nested object can be optional or sensitive, unlike those of a plain one.
    Nested(Nesting, Vec<Attribute>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    Single,
    List,
    Map,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    Computed,
}

impl Schema {
    /// Returns the object type of the whole block.
    pub fn ty(&self) -> Type {
        object(&self.attributes)
    }
}

impl Attribute {
    pub fn optional(
        name: &'static str,
        shape: impl Into<Shape>,
        description: &'static str,
    ) -> Self {
        let shape = shape.into();
        let presence = Presence::Optional;
        Attribute { name, shape, presence, sensitive: false, write_only: false, description }
    }

    pub fn required(
        name: &'static str,
        shape: impl Into<Shape>,
        description: &'static str,
    ) -> Self {
        Attribute { presence: Presence::Required, ..Attribute::optional(name, shape, description) }
    }

    pub fn computed(
        name: &'static str,
        shape: impl Into<Shape>,
        description: &'static str,
    ) -> Self {
        Attribute { presence: Presence::Computed, ..Attribute::optional(name, shape, description) }
    }

    pub fn sensitive(self) -> Self {
        Attribute { sensitive: true, ..self }
    }

    pub fn ty(&self) -> Type {
        match &self.shape {
            Shape::Plain(ty) => ty.clone(),
            Shape::Nested(Nesting::Single, attributes) => object(attributes),
            Shape::Nested(Nesting::List, attributes) => Type::list(object(attributes)),
            Shape::Nested(Nesting::Map, attributes) => Type::map(object(attributes)),
        }
    }
}

impl From<Type> for Shape {
    fn from(ty: Type) -> Shape {
        Shape::Plain(ty)
    }
}

fn object(attributes: &[Attribute]) -> Type {
    Type::object(attributes.iter().map(|attribute| (attribute.name, attribute.ty())))
}

impl From<&Schema> for wire::Schema {
    fn from(schema: &Schema) -> wire::Schema {
        let block = wire::Block {
            version: schema.version,
            attributes: schema.attributes.iter().map(Into::into).collect(),
            description: schema.description.to_owned(),
            description_kind: wire::StringKind::Markdown.into(),
        };
        wire::Schema { version: schema.version, block: Some(block) }
    }
}

impl From<&Attribute> for wire::Attribute {
    fn from(attribute: &Attribute) -> wire::Attribute {
        use wire::object::NestingMode;

        let (notation, nested_type) = match &attribute.shape {
            Shape::Plain(ty) => (ty.to_json().to_string().into_bytes(), None),
            Shape::Nested(nesting, attributes) => {
                let nesting = match nesting {
                    Nesting::Single => NestingMode::Single,
                    Nesting::List => NestingMode::List,
                    Nesting::Map => NestingMode::Map,
                };
                let attributes = attributes.iter().map(Into::into).collect();
                (Vec::new(), Some(wire::Object { attributes, nesting: nesting.into() }))
            }
        };
        wire::Attribute {
            name: attribute.name.to_owned(),
            r#type: notation,
            nested_type,
            description: attribute.description.to_owned(),
            description_kind: wire::StringKind::Markdown.into(),
            required: attribute.presence == Presence::Required,
            optional: attribute.presence == Presence::Optional,
            computed: attribute.presence == Presence::Computed,
            sensitive: attribute.sensitive,
            write_only: attribute.write_only,
        }
    }
}
