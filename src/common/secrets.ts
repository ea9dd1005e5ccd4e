const SECRET_NAME =
  /token|secret|passw|credential|[_\W](pass|pwd|auth)$|(^|[_\W])(api|access|private|auth)?_?key($|[_\W])/i;
const SECRET_IN_TEXT =
  /(token|secret|passw|credential|key)\w*["']?\s*[=:]|--(token|password|api-key)|bearer\s|:\/\/[^/\s]*:[^/\s]*@/i;

/** Whether any of a command's words shows a secret, or sets a name that suggests one. */
export function showSecret(words: readonly string[]): boolean {
  const text = words.join(' ');
  return ['', ...(text.match(/\w+(?==)/g) ?? [])].some((name) => looksSecret(name, text));
}

/** Whether a setting should be kept out of state, by its name or by what its text shows. */
export function looksSecret(name: string, text: string): boolean {
  return SECRET_NAME.test(name) || SECRET_IN_TEXT.test(text);
}

/** Anything but a few numbers or short words could be, whatever its name. */
export function couldBeToken(value: string): boolean {
  const isPlain = (word: string): boolean => /^([A-Za-z]{0,7}|[\d.eE+-]{1,10})$/.test(word);
  return !(/^\[.*\]$/.test(value) ? value.split(/[[\]"', ]+/) : [value]).every(isPlain);
}

/** Of those, the ones that a message can do without: no path, and no plain name. */
export function isTokenLike(value: string): boolean {
  const isPath = /^[/.~]/.test(value) || (value.includes('/') && value.length < 30);
  return couldBeToken(value) && !isPath && value.length >= (/\d/.test(value) ? 8 : 16);
}

export function splitSetting(setting: string): [name: string, value: string] {
  const [name = '', ...value] = setting.split('=');
  return [name, value.join('=')];
}

/** Of a `NAME=VALUE`. */
export function isSecretSetting(setting: string): boolean {
  return looksSecret(...splitSetting(setting));
}

/** Options fit to print. They are judged together, since an option and its value may be two items. */
export function withoutSecrets(options: readonly string[]): readonly string[] {
  if (!showSecret(options)) return options;
  return options.map((option) => (option.startsWith('--') ? option.replace(/[=\s].*/s, '=...') : '...'));
}
