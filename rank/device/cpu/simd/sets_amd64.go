package simd

import "golang.org/x/sys/cpu"

// vectorSets obeys GODEBUG, as in cpu.avx512f=off. Every processor with AVX2 and FMA also has F16C.
func vectorSets() (sets []*Set) {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512BW {
		sets = append(sets, &avx512)
	}
	return append(sets, &avx2)
}

var avx512 = Set{
	Name: "AVX-512",
	Products: Products{
		Width: 32, Pack: packAVX512, Transpose: transposeAVX2,
		Strips: []Strip{strip1AVX512, strip2AVX512, strip3AVX512, strip4AVX512, strip5AVX512, strip6AVX512, strip7AVX512, strip8AVX512},
	},
	Updates: Updates{
		Add: addAVX512, Scale: scaleAVX512, AddScaled: addScaledAVX512,
		Track: trackAVX512, Direction: directionAVX512, Adam: adamAVX512,
		SumSquares: sumSquaresAVX512,
	},
	Rows: Rows{
		Drop: dropAVX512, Checksum: checksumAVX512,
		GELU: geluAVX512, GELUGrad: geluGradAVX512,
		GELUTanh: geluTanhAVX512, GELUTanhGrad: geluTanhGradAVX512,
		Max: maxAVX512, Exp: expAVX512, SoftmaxGrad: softmaxGradAVX512,
		Sum: sumAVX512, Dot: dotAVX512, Centre: centreAVX512, Affine: affineAVX512,
		NormSums: normSumsAVX512, NormGrad: normGradAVX512,
	},
	Columns: Columns{
		Moments: momentsAVX512, Standardise: standardiseAVX512, Gate: gateAVX512,
		Covary: covaryAVX512, StandardiseGrad: standardiseGradAVX512, Greater: greaterAVX512,
	},
	Halves: Halves{
		WidenFloat16: widenFloat16AVX512, WidenBFloat16: widenBFloat16AVX512,
		NarrowFloat16: narrowFloat16AVX512, NarrowBFloat16: narrowBFloat16AVX512,
	},
}

var avx2 = Set{
	Name: "AVX2",
	Products: Products{
		Width: 16, Pack: packAVX2, Transpose: transposeAVX2,
		Strips: []Strip{strip1AVX2, strip2AVX2, strip3AVX2, strip4AVX2, strip5AVX2, strip6AVX2},
	},
	Updates: Updates{
		Add: addAVX2, Scale: scaleAVX2, AddScaled: addScaledAVX2,
		Track: trackAVX2, Direction: directionAVX2, Adam: adamAVX2,
		SumSquares: sumSquaresAVX2,
	},
	Rows: Rows{
		Drop: dropAVX2, Checksum: checksumAVX2,
		GELU: geluAVX2, GELUGrad: geluGradAVX2,
		GELUTanh: geluTanhAVX2, GELUTanhGrad: geluTanhGradAVX2,
		Max: maxAVX2, Exp: expAVX2, SoftmaxGrad: softmaxGradAVX2,
		Sum: sumAVX2, Dot: dotAVX2, Centre: centreAVX2, Affine: affineAVX2,
		NormSums: normSumsAVX2, NormGrad: normGradAVX2,
	},
	Columns: Columns{
		Moments: momentsAVX2, Standardise: standardiseAVX2, Gate: gateAVX2,
		Covary: covaryAVX2, StandardiseGrad: standardiseGradAVX2, Greater: greaterAVX2,
	},
	Halves: Halves{
		WidenFloat16: widenFloat16AVX2, WidenBFloat16: widenBFloat16AVX2,
		NarrowFloat16: narrowFloat16AVX2, NarrowBFloat16: narrowBFloat16AVX2,
	},
}
