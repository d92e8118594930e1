export { registriesNamedIn } from './discovery';
