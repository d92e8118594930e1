export { withheldNote, withoutWithheldNote } from './variables';
