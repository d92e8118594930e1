/** The rules in a list such as `Bash(git commit *),Edit`. Commas and spaces separate only outside parentheses. */
export function splitRules(text: string): string[] {
  const rules: string[] = [];
  let [rule, depth] = ['', 0];
  for (const [token] of text.matchAll(/\\?./gs)) {
    if (token === '(') depth++;
    if (token === ')' && depth > 0) depth--;
    if (depth === 0 && /^[\s,]$/.test(token)) {
      rules.push(rule);
      rule = '';
    } else {
      rule += token;
    }
  }
  return [...rules, rule].filter(Boolean);
}
