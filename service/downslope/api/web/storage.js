// What a tab remembers across a reload. Where storage is blocked or full, it lasts only until then.

export function kept(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`downslope-${name}`));
  } catch {
    return null;
  }
}

export function keep(name, value) {
  try {
    sessionStorage.setItem(`downslope-${name}`, JSON.stringify(value));
  } catch {
    // As above.
  }
}
