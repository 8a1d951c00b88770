// Package cuda is the device that computes on an NVIDIA GPU, through the driver's
// API. It is built only with the tag cuda: a program that imports it does not
// start without a driver.
package cuda
