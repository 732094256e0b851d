//! Which column of a roster holds what, by the headings that HR systems and people give them.

use anyhow::{Result, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Address,
    Name,
    FirstName,
    LastName,
    Team,
    Seat,
    Since,
    Until,
}

/// In lower case, without spaces or marks. Where a file has several, the earliest here is taken.
const HEADINGS: [(Field, &str); 8] = [
    (
        Field::Address,
        "email workemail emailaddress workemailaddress emailwork primaryworkemail businessemail \
         companyemail primaryemail useremail employeeemail mail userprincipalname",
    ),
    (
        Field::Name,
        "name fullname displayname employeename person employee worker preferredname legalname",
    ),
    (Field::FirstName, "preferredfirstname firstname givenname forename legalfirstname"),
    (Field::LastName, "preferredlastname lastname surname familyname legallastname"),
    (
        Field::Team,
        "team teamname department departmentname dept group orgunit division costcenter costcentre",
    ),
    (
        Field::Seat,
        "seat seats seattype seattier claudeseat plan license licence licensetype tier seatprice seatusd",
    ),
    (
        Field::Since,
        "from since start startdate fromdate validfrom effectivefrom effectivedate startson joined \
         joindate hiredate dateofhire dateofjoining",
    ),
    (
        Field::Until,
        "until to end enddate todate untildate validto validuntil effectiveto endson left leavedate \
         leavingdate lastday terminationdate exitdate",
    ),
];

pub struct Columns {
    places: [Option<usize>; HEADINGS.len()],
    /// The headings of the rest.
    pub ignored: Vec<String>,
}

/// Without a hint in brackets, such as `(optional)`.
fn plain(heading: &str) -> String {
    let name = heading.split(['(', '[']).next().unwrap_or_default();
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

impl Columns {
    /// `None` unless the cells are a roster's headings.
    pub fn of(cells: &[String]) -> Option<Result<Self>> {
        let headings = Vec::from_iter(cells.iter().map(|cell| plain(cell)));
        let places = HEADINGS.map(|(_, known)| {
            known.split(' ').find_map(|name| headings.iter().position(|heading| heading == name))
        });
        let has_address = cells.iter().any(|cell| cell.contains('@'));
        (places[Field::Address as usize].is_some() && !has_address).then(|| {
            for &place in places.iter().flatten() {
                if let Some(other) =
                    (place + 1..cells.len()).find(|other| headings[*other] == headings[place])
                {
                    bail!(
                        "columns {} and {} are both {:?}; remove or rename one",
                        place + 1,
                        other + 1,
                        cells[place]
                    );
                }
            }
            let is_ignored = |(place, cell): &(usize, &String)| {
                !cell.is_empty() && !places.contains(&Some(*place))
            };
            let ignored = cells.iter().enumerate().filter(is_ignored).map(|(_, cell)| cell.clone());
            Ok(Self { places, ignored: ignored.collect() })
        })
    }

    pub fn has(&self, field: Field) -> bool {
        self.places[field as usize].is_some()
    }

    /// Empty if there is no such column, or the row ends before it.
    pub fn cell<'a>(&self, cells: &'a [String], field: Field) -> &'a str {
        self.places[field as usize].and_then(|place| cells.get(place)).map_or("", String::as_str)
    }
}
