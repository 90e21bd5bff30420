//! Index patterns from published benchmarks.

/// A name, subscripts, and the extent of each label in alphabetical order.
pub(crate) type Pattern = (&'static str, &'static str, &'static [usize]);

/// Quantum-chemistry contractions, scaled down to tensors of tens of MiB, from the TCCG benchmark of
/// Springer and Bientinesi (arXiv:1607.00145).
pub(crate) const CONTRACTIONS: &[Pattern] = &[
    ("tccg01", "adb,cd->cba", &[168, 168, 24, 168]),
    ("tccg02", "acd,db->cba", &[168, 24, 160, 168]),
    ("tccg03", "aebd,ce->dcba", &[48, 44, 24, 48, 48]),
    ("tccg04", "aced,eb->dcba", &[48, 24, 44, 48, 44]),
    ("tccg05", "dabe,ec->dcba", &[48, 44, 24, 44, 48]),
    ("tccg06", "dabfe,fc->edcba", &[32, 24, 24, 24, 32, 24]),
    ("tccg07", "afbce,df->edcba", &[32, 24, 24, 24, 32, 32]),
    ("tccg08", "dacfe,fb->edcba", &[32, 24, 24, 24, 32, 24]),
    ("tccg09", "ae,dcbe->dcba", &[48, 44, 44, 44, 48]),
    ("tccg10", "be,dcea->dcba", &[48, 44, 44, 44, 48]),
    ("tccg11", "ce,deba->dcba", &[48, 44, 44, 44, 48]),
    ("tccg12", "ca,bc->ba", &[2056, 2048, 2056]),
    ("tccg13", "dca,cbd->ba", &[168, 160, 160, 168]),
    ("tccg14", "dac,bcd->ba", &[168, 160, 168, 168]),
    ("tccg15", "dca,bd->cba", &[168, 160, 160, 168]),
    ("tccg17", "cda,db->cba", &[168, 168, 160, 160]),
    ("tccg19", "ceda,dbe->cba", &[48, 44, 44, 44, 48]),
    ("tccg20", "fbea,ecfd->dcba", &[48, 44, 44, 48, 44, 44]),
    ("tccg21", "fbea,cedf->dcba", &[48, 44, 44, 44, 44, 48]),
    ("tccg30", "dfae,cebf->dcba", &[48, 44, 44, 44, 48, 48]),
    ("tccg31", "aged,cbfg->fedcba", &[16, 12, 12, 16, 12, 12, 16]),
    ("tccg32", "bged,cafg->fedcba", &[16, 12, 12, 16, 12, 12, 16]),
    ("tccg33", "cged,bafg->fedcba", &[16, 12, 12, 16, 12, 12, 16]),
    ("tccg35", "bgfd,caeg->fedcba", &[16, 12, 12, 16, 12, 12, 16]),
];

/// From the HPTT benchmark of Springer, Su and Bientinesi (2017), scaled to about 25 MiB in `f32`.
pub(crate) const PERMUTATIONS: &[Pattern] = &[
    ("hptt01", "ba->ab", &[1816, 3632]),
    ("hptt04", "cba->bca", &[184, 192, 192]),
    ("hptt07", "cba->cab", &[192, 192, 177]),
    ("hptt10", "cba->abc", &[192, 177, 192]),
    ("hptt13", "dcba->bcda", &[40, 48, 75, 48]),
    ("hptt16", "dcba->adbc", &[48, 37, 48, 75]),
    ("hptt19", "dcba->bdac", &[48, 37, 48, 75]),
    ("hptt22", "dcba->cdab", &[48, 48, 37, 75]),
    ("hptt25", "dcba->abcd", &[48, 37, 75, 48]),
    ("hptt28", "edcba->dbcea", &[16, 24, 28, 28, 24]),
    ("hptt31", "edcba->aebcd", &[24, 14, 28, 24, 28]),
    ("hptt34", "edcba->dbeac", &[24, 14, 24, 28, 28]),
    ("hptt37", "edcba->ceadb", &[24, 24, 14, 28, 28]),
    ("hptt40", "edcba->abcde", &[24, 14, 28, 28, 24]),
    ("hptt43", "fedcba->befcda", &[8, 16, 15, 16, 15, 15]),
    ("hptt46", "fedcba->ebfacd", &[8, 15, 15, 16, 15, 15]),
    ("hptt49", "fedcba->dfbeac", &[8, 15, 16, 15, 15, 15]),
    ("hptt52", "fedcba->eabfcd", &[8, 15, 15, 16, 15, 15]),
    ("hptt55", "fedcba->abcdef", &[8, 15, 15, 15, 15, 16]),
];
