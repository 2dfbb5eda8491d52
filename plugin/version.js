// `ocm plugin install` writes the real one: a digest of the other files.
export const VERSION = "source";
