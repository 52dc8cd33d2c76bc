//! Which MPI library this program has loaded.

/// The families of MPI, which differ in their binary interface and their launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Open MPI.
    OpenMpi,
    /// MPICH, and the libraries that keep its launcher.
    Mpich,
    /// Intel MPI, which has MPICH's binary interface and the names of its programs, but starts them in another way.
    Intel,
    /// Any other.
    Unknown,
}

/// An MPI library.
#[derive(Clone, Debug)]
pub struct Flavour {
    /// Whose launcher it needs.
    pub family: Family,
    /// Such as `Open MPI v4.1.4`.
    pub name: String,
}

impl Flavour {
    /// That of this program, unless it was built without MPI. This does not start MPI.
    pub fn loaded() -> Option<Self> {
        #[cfg(feature = "mpi")]
        return Some(Self::of(&mpi::environment::library_version().unwrap_or_default()));
        #[cfg(not(feature = "mpi"))]
        None
    }

    /// The first number of its version.
    pub fn release(&self) -> Option<u32> {
        self.name.split(|letter: char| !letter.is_ascii_digit()).find_map(|digits| digits.parse().ok())
    }

    #[cfg_attr(not(any(test, feature = "mpi")), expect(dead_code))]
    fn of(version: &str) -> Self {
        let first = version.split([',', '\n', '\0']).next().unwrap_or_default();
        let name = Vec::from_iter(first.split_whitespace()).join(" ");
        let family = if name.starts_with("Open MPI") {
            Family::OpenMpi
        } else if name.starts_with("Intel") {
            Family::Intel
        } else if name.contains("MPICH") {
            Family::Mpich
        } else {
            Family::Unknown
        };
        Self { family, name }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_a_library_by_its_version() {
        let open = Flavour::of("Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4");
        assert_eq!((open.family, &*open.name), (Family::OpenMpi, "Open MPI v4.1.4"));
        let mpich = Flavour::of("MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7");
        assert_eq!((mpich.family, &*mpich.name), (Family::Mpich, "MPICH Version: 4.0.2"));
        let intel = Flavour::of("Intel(R) MPI Library 2021.16 for Linux* OS\n");
        assert_eq!((intel.family, intel.release(), open.release()), (Family::Intel, Some(2021), Some(4)));
        assert_eq!(Flavour::of("HPE MPT 2.20").family, Family::Unknown);
    }
}
